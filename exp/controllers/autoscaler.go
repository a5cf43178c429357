package controllers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capg-pools/capg-pools/cloud/services/machinetypes"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

const (
	capacityPrefix = "capacity.cluster-autoscaler.kubernetes.io/"
	// hintPrefix starts the annotations that repeat what we wrote under capacityPrefix. A value there that
	// differs is the user's own, and is left alone.
	hintPrefix = "gcp-pools.cluster.x-k8s.io/autoscaler-"
)

// nodeHints returns a pool's Node labels and taints as both of the cluster autoscaler's providers spell them.
func nodeHints(template expv1.NodeTemplate) (labels, taints string) {
	var labelPairs, taintPairs []string
	for _, key := range slices.Sorted(maps.Keys(template.Labels)) {
		labelPairs = append(labelPairs, key+"="+template.Labels[key])
	}
	for _, taint := range template.Taints {
		taintPairs = append(taintPairs, taint.Key+"="+taint.Value+":"+string(taint.Effect))
	}
	slices.Sort(taintPairs)
	return strings.Join(labelPairs, ","), strings.Join(taintPairs, ",")
}

// kubeEnv returns the template metadata from which the autoscaler's gce provider pictures a Node, to scale from zero.
func kubeEnv(template expv1.NodeTemplate, machineType machinetypes.MachineType) map[string]string {
	vars := []string{"os=linux", "arch=" + machineType.Architecture}
	labels, taints := nodeHints(template)
	if labels != "" {
		vars = append(vars, "node_labels="+labels)
	}
	if taints != "" {
		vars = append(vars, "node_taints="+taints)
	}
	return map[string]string{"kube-env": "AUTOSCALER_ENV_VARS: " + strconv.Quote(strings.Join(vars, ";")) + "\n"}
}

// syncMachinePool writes back the groups' size, and tells the autoscaler's clusterapi provider about the pool's Nodes.
func (p *pass) syncMachinePool(ctx context.Context) error {
	updated := p.MachinePool.DeepCopy()
	if p.plan.WriteBack && p.plan.Size != p.Replicas() {
		updated.Spec.Replicas = new(int32(p.plan.Size))
	}
	labels, taints := nodeHints(p.Pool.Spec.NodeTemplate)
	setHint(updated, "labels", labels)
	setHint(updated, "taints", taints)
	resized := !equality.Semantic.DeepEqual(updated.Spec.Replicas, p.MachinePool.Spec.Replicas)
	if !resized && maps.Equal(updated.Annotations, p.MachinePool.Annotations) {
		return nil
	}
	// The lock keeps a size from landing on a pool that has just stopped being externally managed.
	if err := p.r.Client.Patch(ctx, updated, client.MergeFromWithOptions(p.MachinePool, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("patching MachinePool %s: %w", updated.Name, err)
	}
	if resized {
		p.event(ctx, eventNormal, nil, "SizeObserved", "The groups were resized from outside, so MachinePool %s now has %d replicas", updated.Name, p.plan.Size)
	}
	return nil
}

func setHint(machinePool *clusterv1.MachinePool, name, value string) {
	current, set := machinePool.Annotations[capacityPrefix+name]
	ours := !set || current == machinePool.Annotations[hintPrefix+name]
	delete(machinePool.Annotations, hintPrefix+name)
	switch {
	case ours && value == "":
		delete(machinePool.Annotations, capacityPrefix+name)
	case ours:
		metav1.SetMetaDataAnnotation(&machinePool.ObjectMeta, capacityPrefix+name, value)
		metav1.SetMetaDataAnnotation(&machinePool.ObjectMeta, hintPrefix+name, value)
	}
}
