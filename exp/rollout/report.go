package rollout

import (
	"slices"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

// urgency ranks the causes. A plan reports the highest that applies.
var urgency = [...]int{
	Nothing: 0, ForDeferral: 1, ForRelabel: 2, ForBudget: 3, ForSoak: 4, ForRemoval: 5, ForZone: 6, ForVM: 7, ForGate: 8,
	ForWorkloadCluster: 9, ForAutoscaler: 10, ForUser: 11, ForHold: 12,
}

// waitFor notes a wait, and reports whether it is now the one that the plan gives.
func (p *pass) waitFor(cause Cause, vm string) bool {
	now := p.plan.Wait
	if p.Blind && (cause == ForVM || cause == ForBudget) {
		cause, vm = ForWorkloadCluster, ""
	}
	if p.plan.Outcome == Failed || urgency[cause] < urgency[now.Cause] || cause == now.Cause && now.VM != "" {
		return false
	}
	p.plan.Wait = Wait{Cause: cause, VM: vm}
	return true
}

func (p *pass) waitForHold(reason expv1.RetireReason) { p.waitFor(p.hold(reason), "") }

func (p *pass) waitForBudget() { p.waitFor(ForBudget, "") }

// waitForRoom notes that a VM cannot be created. The report finds out which VM is in the way.
func (p *pass) waitForRoom() {
	p.cramped = true
	p.waitForTurn()
}

// waitForTurn notes that work is left. Whatever is ahead of it notes a more exact cause.
func (p *pass) waitForTurn() {
	if p.plan.Outcome == Proven {
		p.waitFor(ForVM, "")
	}
	p.waitForBudget()
}

// report fills in the parts of the plan that follow from the decisions.
func (p *pass) report() {
	filled, vanishing := 0, false
	p.plan.Balanced = !slices.ContainsFunc(p.zones, p.crowded)
	for _, m := range p.members {
		p.noteWait(m)
		if m.counted != nil && (m.Phase != Requested || m.Intent.Replaces != "") {
			filled++
		}
		moving := m.counted != nil && (m.home.removed || p.rebalancing() && m.counted != m.home)
		p.plan.Balanced = p.plan.Balanced && !moving
		vanishing = vanishing || m.Intent.Retiring == expv1.RetiredOutside

		switch {
		case m.going():
			if m.Phase == Gone && !m.Intent.Owed {
				p.plan.Forget = append(p.plan.Forget, m.Name)
			}
			continue
		case m.Verdict == Mislabelled && m.Phase == Born && !p.Held:
			p.plan.Relabel = append(p.plan.Relabel, m.Name)
		}
		if m.surge() || p.proving() && m.canary() || m.predecessor != nil && m.predecessor.going() && m.predecessor.Phase != Gone {
			p.plan.Shield = append(p.plan.Shield, m.Name)
		}
	}
	if urgency[p.plan.Wait.Cause] <= urgency[ForBudget] {
		if i := slices.IndexFunc(p.members, func(m *member) bool { return !m.going() && m.Verdict == Unexamined }); i >= 0 {
			p.waitFor(ForVM, p.members[i].Name)
		}
	}
	p.plan.Filled = filled >= p.Replicas
	// VMs that vanish may be the first of a group that is being deleted, and then Replicas is what to return to.
	p.plan.WriteBack = p.External && p.Filled && !vanishing

	if p.underWay() {
		for _, m := range p.members {
			if m.Verdict == Stale && m.Phase != Gone && !m.Deferred {
				p.plan.Taint = append(p.plan.Taint, m.Name)
			}
		}
	}
}

// noteWait notes what a VM keeps the rollout waiting for.
func (p *pass) noteWait(m *member) {
	switch {
	case m.going():
		if m.Phase != Gone && (m.rolledOut() || p.cramped) {
			p.waitFor(ForRemoval, m.Name)
		}
	case m.Verdict == Mislabelled && p.Held:
		p.waitFor(ForHold, "")
	case m.Verdict == Mislabelled:
		p.waitFor(ForRelabel, m.Name)
	case m.Deferred && (m.Verdict == Stale || m.home.removed || p.crowded(m.home)):
		p.waitFor(ForDeferral, m.Name)
	case m.fresh() && !m.sound() && m.Intent.Replaces != "" && !p.Blind:
		if p.madeForTrial(m) || p.cramped || m.Intent.Attempt == 0 && p.starting(m) {
			p.waitFor(m.lacks(), m.Name)
		}
	}
}

// underWay reports whether stale VMs are being replaced, so that pods should keep off the rest.
func (p *pass) underWay() bool {
	if p.hold(expv1.RetiredStale) != Nothing {
		return false
	}
	return len(p.plan.Create) > 0 && p.plan.Wait.Cause == ForVM || slices.ContainsFunc(p.members, func(m *member) bool {
		return m.surge() || m.Intent.Retiring == expv1.RetiredStale || p.proving() && m.canary() || m.unproven()
	})
}
