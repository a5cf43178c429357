package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// GCPClusterTemplateSpec wraps the template.
type GCPClusterTemplateSpec struct {
	// template describes the GCPClusters to create.
	// +required
	Template GCPClusterTemplateResource `json:"template"`
}

// GCPClusterTemplateResource is the metadata and spec of a GCPCluster.
type GCPClusterTemplateResource struct {
	// metadata holds labels and annotations for each GCPCluster.
	// +optional
	ObjectMeta clusterv1.ObjectMeta `json:"metadata,omitempty,omitzero"`

	// spec is the spec of each GCPCluster.
	// +required
	Spec GCPClusterSpec `json:"spec"`
}

// GCPClusterTemplate is the pattern from which a ClusterClass creates GCPClusters.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=gcpclustertemplates,scope=Namespaced,categories=cluster-api,shortName=gcpct
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
type GCPClusterTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec holds the template.
	// +required
	Spec GCPClusterTemplateSpec `json:"spec"`
}

// GCPClusterTemplateList is a list of GCPClusterTemplates.
// +kubebuilder:object:root=true
type GCPClusterTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GCPClusterTemplate `json:"items"`
}

func init() {
	objectTypes = append(objectTypes, &GCPClusterTemplate{}, &GCPClusterTemplateList{})
}
