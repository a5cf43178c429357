package sandbox

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// nodeLostReason keeps kwok from making a pod Ready again.
const nodeLostReason = "NodeLost"

func nodeCondition(kind corev1.NodeConditionType, status corev1.ConditionStatus) corev1.NodeCondition {
	now := metav1.Now()
	return corev1.NodeCondition{Type: kind, Status: status, Reason: "Simulated", LastHeartbeatTime: now, LastTransitionTime: now}
}

// SetNodeCondition sets a condition, which stays until it is set again or the VM stops or boots.
// While Ready is Unknown the kubelet is gone, so the Node's pods are not Ready, and neither start nor finish terminating.
func SetNodeCondition(ctx context.Context, workload client.Client, name string, kind corev1.NodeConditionType, status corev1.ConditionStatus) error {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	change := map[string][]corev1.NodeCondition{"conditions": {nodeCondition(kind, status)}}
	if kind != corev1.NodeReady {
		return patchStatus(ctx, workload, node, nil, change)
	}
	lost := status == corev1.ConditionUnknown
	if err := patchStatus(ctx, workload, node, map[string]string{kubeletRunningLabel: strconv.FormatBool(!lost)}, change); err != nil {
		return err
	}
	return markPods(ctx, workload, name, lost)
}

// markPods does what the node lifecycle controller would once heartbeats stopped, or hands the pods back to kwok.
func markPods(ctx context.Context, workload client.Client, node string, lost bool) error {
	var pods corev1.PodList
	if err := workload.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node}); err != nil {
		return err
	}
	notReady := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, Reason: "NodeReturned", LastTransitionTime: metav1.Now()}
	if lost {
		notReady.Reason = nodeLostReason
	}
	for _, pod := range pods.Items {
		if lost == slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == nodeLostReason }) {
			continue
		}
		err := patchStatus(ctx, workload, &pod, nil, corev1.PodStatus{Conditions: []corev1.PodCondition{notReady}})
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func patchStatus(ctx context.Context, workload client.Client, object client.Object, labels map[string]string, status any) error {
	patch, err := json.Marshal(map[string]any{"metadata": metav1.ObjectMeta{Labels: labels}, "status": status})
	if err != nil {
		return err
	}
	return workload.Status().Patch(ctx, object, client.RawPatch(types.StrategicMergePatchType, patch))
}
