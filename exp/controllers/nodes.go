package controllers

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/internal/nodesync"
)

// nodeWriteTime is how long a pass goes on starting writes to Nodes. A large pool's rest waits for the next,
// which is no failure.
const nodeWriteTime = workloadTimeout / 2

// syncNodes writes to Nodes what the pool keeps on them. It comes last and has a deadline,
// so that no Node can hold up a VM. A Node that fails holds up no other.
func (p *pass) syncNodes(ctx context.Context) {
	if p.workload == nil {
		return
	}
	var outdated []*machineScope
	for _, m := range p.Machines {
		if m.Node != nil && !m.Gone && !m.Paused() {
			if updated, _ := nodesync.Apply(m.Node, p.desiredNode(m)); updated != nil {
				outdated = append(outdated, m)
			}
		}
	}

	ctx, cancel := context.WithTimeout(ctx, workloadTimeout)
	defer cancel()
	var lock sync.Mutex
	failures := map[*machineScope]error{}
	lastStart := time.Now().Add(nodeWriteTime)
	_ = inParallel(outdated, func(m *machineScope) error {
		if time.Now().After(lastStart) {
			return nil
		}
		_, err := p.r.nodes.Sync(ctx, p.workload, m.Node, p.desiredNode(m))
		lock.Lock()
		defer lock.Unlock()
		failures[m] = err
		return nil
	})

	reported := false
	for _, m := range outdated {
		var contested *nodesync.ContestedError
		switch err, tried := failures[m]; {
		case !tried:
			p.wakeIn(0)
			continue
		case err == nil:
			if _, marked := nodesync.LeftLoadBalancersAt(m.Node); !marked && p.going(m) {
				p.note(m).leftBalancers = time.Now()
			}
			continue
		case errors.As(err, &contested):
			p.wakeAt(contested.RetryAt)
		default:
			p.wakeIn(inFlightPoll / 2)
		}
		if !reported {
			p.problem(expv1.NodeSyncFailedReason, "Updating Node %s: %v", m.Node.Name, failures[m])
			reported = true
		}
	}
}

func (p *pass) desiredNode(m *machineScope) nodesync.Desired {
	want := nodesync.Desired{Template: p.Pool.Spec.NodeTemplate, Stale: p.memory.tainted.Has(m.Name()), Shield: p.memory.shielded.Has(m.Name())}
	if p.memory.tainted == nil || p.going(m) {
		// With no plan to go by, or for a Node that is cordoned anyway, the taint is not worth a write.
		want.Stale = slices.ContainsFunc(m.Node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == expv1.StaleTaint })
	}
	if p.going(m) && p.Pool.Spec.Strategy.LoadBalancerDrainDelay.Or(0) > 0 {
		want.LeftLoadBalancersAt = p.Now
	}
	if m.Instance != nil && m.Instance.BootDisk != nil {
		want.BootID = m.Instance.BootDisk.ID
	}
	return want
}
