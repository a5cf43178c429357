package controllers

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/noderefutil"
	"sigs.k8s.io/cluster-api/core/reconcilers/machine/drain"
	"sigs.k8s.io/cluster-api/util/annotations"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/internal/nodesync"
)

const (
	drainRetry = 3 * time.Second
	// drainTimeout is for one round of evictions, which the drain package ends after 10 s.
	drainTimeout = 15 * time.Second
)

// drained returns those of the VMs that may be deleted now. For each of the others it notes what stands in the way.
//
// Cluster API has usually drained them. But it skips the drain silently when the object was deleted before its
// Machine, or the cluster has no live control plane Machine, so every Node is checked, and drained here if need be.
func (p *pass) drained(ctx context.Context, machines []*machineScope) []*machineScope {
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	_ = inParallel(machines, func(m *machineScope) error {
		if note := p.note(m); !note.nextDrain.After(p.Now) {
			if note.removalWait = p.obstacle(ctx, m); note.removalWait != (problem{}) {
				note.nextDrain = p.Now.Add(drainRetry)
			}
		}
		return nil
	})
	var ready []*machineScope
	for _, m := range machines {
		if p.due(p.note(m).nextDrain) {
			ready = append(ready, m)
		}
	}
	return ready
}

// obstacle returns what keeps a VM from being deleted, if anything.
func (p *pass) obstacle(ctx context.Context, m *machineScope) problem {
	if p.clusterDeleting() || (m.Instance == nil && m.Object.Spec.InstanceID == "" && m.Node == nil) {
		return problem{}
	}
	if waiting := hook(m, clusterv1.PreDrainDeleteHookAnnotationPrefix); waiting != (problem{}) {
		return waiting
	}
	note := p.note(m)
	note.drainBegan = cmp.Or(note.drainBegan, p.Now)
	if p.drainOwed(m) {
		if p.workload == nil {
			return problem{expv1.WorkloadUnreachableReason, fmt.Sprintf("its drain cannot be confirmed, as %v", p.unreachable)}
		}
		if pending, err := p.drainNode(ctx, m); err != nil {
			return problem{expv1.DrainingReason, "its drain cannot be confirmed: " + err.Error()}
		} else if pending != "" {
			return problem{expv1.DrainingReason, pending}
		}
	}
	return cmp.Or(hook(m, clusterv1.PreTerminateDeleteHookAnnotationPrefix), p.loadBalancerWait(m))
}

func hook(m *machineScope, prefix string) problem {
	if m.Machine != nil && annotations.HasWithPrefix(prefix, m.Machine.Annotations) {
		return problem{expv1.DrainingReason, "its Machine has an annotation that starts with " + prefix}
	}
	return problem{}
}

// drainOwed is false when the user has opted out of the drain, or their timeout has passed.
func (p *pass) drainOwed(m *machineScope) bool {
	timeout := p.DrainTimeout()
	if m.Machine != nil {
		timeout = cmp.Or(m.Machine.Spec.Deletion.NodeDrainTimeoutSeconds, timeout)
	}
	limit := time.Duration(ptr.Deref(timeout, 0)) * time.Second
	return !m.MachineHas(clusterv1.ExcludeNodeDrainingAnnotation) && (limit == 0 || p.Now.Sub(p.drainStart(m).Time) < limit)
}

// drainStart leaves out any time in which nobody could drain, such as that spent waiting for a hook.
func (p *pass) drainStart(m *machineScope) metav1.Time {
	if m.Machine != nil && m.Machine.Status.Deletion != nil && !m.Machine.Status.Deletion.NodeDrainStartTime.IsZero() {
		return m.Machine.Status.Deletion.NodeDrainStartTime
	}
	return metav1.NewTime(p.note(m).drainBegan)
}

// drainNode makes one round of evictions by Cluster API's rules. It returns what is still pending, or "" when nothing is.
func (p *pass) drainNode(ctx context.Context, m *machineScope) (string, error) {
	node, err := p.nodeToDrain(ctx, m)
	if node == nil {
		return "", err
	}
	helper := &drain.Helper{Client: p.r.Client, RemoteClient: p.workload, GracePeriodSeconds: -1}
	if noderefutil.IsNodeUnreachable(node) {
		// No kubelet will confirm that its pods have stopped.
		helper.GracePeriodSeconds, helper.SkipWaitForDeleteTimeoutSeconds = 1, 1
	}
	if err := helper.CordonNode(ctx, node); err != nil {
		return "", err
	}
	machine := cmp.Or(m.Machine, &clusterv1.Machine{ObjectMeta: m.Object.ObjectMeta})
	pods, err := helper.GetPodsForEviction(ctx, p.Cluster, machine, node.Name)
	if err != nil || len(pods.Pods()) == 0 {
		return "", err
	}
	if result := helper.EvictPods(ctx, pods); !result.DrainCompleted() {
		return result.ConditionMessage(p.drainStart(m)), nil
	}
	return "", nil
}

// nodeToDrain believes the cache that a Node exists, but not that one which was seen has gone.
func (p *pass) nodeToDrain(ctx context.Context, m *machineScope) (*corev1.Node, error) {
	switch {
	case m.Node != nil:
		return m.Node.DeepCopy(), nil
	case m.Machine != nil && m.Machine.Status.NodeRef.IsDefined():
		return p.readNodeDirectly(ctx, m.Machine.Status.NodeRef.Name)
	case m.Object.Status.NodeRef != nil:
		return p.readNodeDirectly(ctx, m.Object.Status.NodeRef.Name)
	}
	return nil, nil
}

// loadBalancerWait holds a VM until its Node has been out of external load balancers for the delay.
func (p *pass) loadBalancerWait(m *machineScope) problem {
	delay := p.Pool.Spec.Strategy.LoadBalancerDrainDelay.Or(0)
	if delay == 0 || m.Node == nil {
		return problem{}
	}
	left, marked := nodesync.LeftLoadBalancersAt(m.Node)
	if !marked {
		// A Node that cannot be written must not hold its VM for ever.
		left = m.Object.DeletionTimestamp.Add(time.Minute)
	} else if landed := p.note(m).leftBalancers; landed.After(left) {
		left = landed
	}
	// The stored time is cut to the second.
	if until := left.Add(delay + time.Second); p.Now.Before(until) {
		return problem{expv1.LeavingLoadBalancersReason, fmt.Sprintf("Node %s is leaving load balancers until %s", m.Node.Name, until.UTC().Format(time.RFC3339))}
	}
	return problem{}
}
