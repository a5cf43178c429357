package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// GCPMachinePoolTemplateSpec wraps the pool that a ClusterClass stamps out.
type GCPMachinePoolTemplateSpec struct {
	// template is the pool to make.
	// +required
	Template GCPMachinePoolTemplateResource `json:"template"`
}

// GCPMachinePoolTemplateResource is the metadata and spec of a GCPMachinePool.
type GCPMachinePoolTemplateResource struct {
	// metadata holds labels and annotations for the pool.
	// +optional
	ObjectMeta clusterv1.ObjectMeta `json:"metadata,omitempty,omitzero"`

	// spec is the pool's spec.
	// +kubebuilder:validation:XValidation:rule="!has(self.providerIDList) || size(self.providerIDList) == 0",message="providerIDList is written by the provider and cannot be in a template"
	// +required
	Spec GCPMachinePoolSpec `json:"spec"`
}

// GCPMachinePoolTemplate describes a GCPMachinePool for a ClusterClass.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=gcpmachinepooltemplates,scope=Namespaced,categories=cluster-api,shortName=gcpmpt
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
type GCPMachinePoolTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec GCPMachinePoolTemplateSpec `json:"spec"`
}

// GCPMachinePoolTemplateList is a list of GCPMachinePoolTemplates.
// +kubebuilder:object:root=true
type GCPMachinePoolTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GCPMachinePoolTemplate `json:"items"`
}
