package webhooks

import (
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

const (
	// maxAnnotationBytes leaves most of a Node's 256 KiB to others.
	maxAnnotationBytes = 32 << 10

	scaleDownDisabledAnnotation = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

// keyOwner lists, as globs, the Node keys that another controller writes. Keeping one of them from a
// nodeTemplate would fight that controller.
type keyOwner struct {
	why                         string
	labels, annotations, taints []string
}

var (
	providerKeys   = []string{"gcp-pools.cluster.x-k8s.io/*"}
	clusterAPIKeys = []string{"cluster.x-k8s.io/*", "*.cluster.x-k8s.io/*"}
)

// keyOwners are tried in order.
var keyOwners = []keyOwner{{
	why:         "this provider owns this key",
	labels:      append([]string{corev1.LabelNodeExcludeBalancers}, providerKeys...),
	annotations: providerKeys,
	taints:      providerKeys,
}, {
	why: "Cluster API owns this key; set it in the MachinePool's spec.template.metadata, from where Cluster API copies it to Nodes",
	labels: []string{
		"node-role.kubernetes.io/*", "node-restriction.kubernetes.io/*", "*.node-restriction.kubernetes.io/*",
		"node.cluster.x-k8s.io/*", "*.node.cluster.x-k8s.io/*",
	},
	annotations: []string{"node.cluster.x-k8s.io/*", "*.node.cluster.x-k8s.io/*"},
}, {
	why:    "Cluster API owns this key",
	labels: clusterAPIKeys, annotations: clusterAPIKeys, taints: clusterAPIKeys,
}, {
	why: "the kubelet or the Kubernetes control plane owns this key",
	labels: []string{
		corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable, corev1.LabelWindowsBuild,
		"beta.kubernetes.io/*", "kubelet.kubernetes.io/*", "*.kubelet.kubernetes.io/*",
	},
	annotations: []string{"alpha.kubernetes.io/*", "*.alpha.kubernetes.io/*", "volumes.kubernetes.io/*", "csi.volume.kubernetes.io/*"},
	taints:      []string{"node.kubernetes.io/*"},
}, {
	why:    "the cloud provider owns this key",
	labels: []string{corev1.LabelInstanceTypeStable, "topology.kubernetes.io/*", "failure-domain.beta.kubernetes.io/*", "topology.gke.io/*"},
	taints: []string{"node.cloudprovider.kubernetes.io/*"},
}, {
	why:    "the cluster autoscaler owns this key",
	taints: []string{"ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler"},
}, {
	why:    "another controller lifts this taint once a Node has started; register Nodes with it in the bootstrap config",
	taints: []string{"startup-taint.cluster-autoscaler.kubernetes.io/*", "ignore-taint.cluster-autoscaler.kubernetes.io/*", "*/agent-not-ready"},
}}

func validateNodeTemplate(t expv1.NodeTemplate, at *field.Path) field.ErrorList {
	var errs field.ErrorList
	for _, key := range slices.Sorted(maps.Keys(t.Labels)) {
		entry := at.Child("labels").Key(key)
		errs = append(errs, validateNodeKey(entry, key, func(o keyOwner) []string { return o.labels })...)
		errs = append(errs, check(entry, t.Labels[key], validation.IsValidLabelValue)...)
	}

	size := 0
	for _, key := range slices.Sorted(maps.Keys(t.Annotations)) {
		entry, value := at.Child("annotations").Key(key), t.Annotations[key]
		errs = append(errs, validateNodeKey(entry, key, func(o keyOwner) []string { return o.annotations })...)
		if key == scaleDownDisabledAnnotation && value != "true" {
			errs = append(errs, field.Invalid(entry, value, `must be "true" or absent, as this provider sets it during a rollout`))
		}
		size += len(key) + len(value)
	}
	if size > maxAnnotationBytes {
		errs = append(errs, field.TooLong(at.Child("annotations"), "", maxAnnotationBytes))
	}

	seen := sets.New[string]()
	for i, taint := range t.Taints {
		entry, id := at.Child("taints").Index(i), taint.Key+":"+string(taint.Effect)
		errs = append(errs, validateNodeKey(entry.Child("key"), taint.Key, func(o keyOwner) []string { return o.taints })...)
		errs = append(errs, check(entry.Child("value"), taint.Value, validation.IsValidLabelValue)...)
		if seen.Has(id) {
			errs = append(errs, field.Duplicate(entry, id))
		}
		seen.Insert(id)
	}
	return errs
}

func validateNodeKey(at *field.Path, key string, ownedGlobs func(keyOwner) []string) field.ErrorList {
	for _, owner := range keyOwners {
		for _, glob := range ownedGlobs(owner) {
			if owned, _ := path.Match(glob, key); owned {
				return field.ErrorList{field.Invalid(at, key, owner.why)}
			}
		}
	}
	return check(at, key, validation.IsQualifiedName)
}
