package rollout

import (
	"slices"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

// The order in which a scale-down takes places.
const (
	rankMarkedAndGoing = iota
	rankDeleted
	rankMarked
	rankCondemned
	rankOwed
	rankUnborn
	rankIdle
	rankUnsound
	rankInRemovedZone
	rankStale
	rankBeingReplaced
	rankSound
	rankDeferred
)

func scaleDownRank(m *member) int {
	switch {
	case m.going() && m.Marked:
		return rankMarkedAndGoing
	case m.Intent.Retiring == expv1.RetiredByUser:
		return rankDeleted
	case m.going():
		return rankOwed
	case m.Marked:
		return rankMarked
	case m.Condemned:
		return rankCondemned
	case m.unborn():
		return rankUnborn
	case m.idle():
		return rankIdle
	case !m.sound() || m.Failed:
		return rankUnsound
	case m.Deferred:
		return rankDeferred
	case m.successor != nil:
		return rankBeingReplaced
	case m.home.removed:
		return rankInRemovedZone
	case m.Verdict == Stale:
		return rankStale
	default:
		return rankSound
	}
}

// scaleDown gives up the places above the pool's size.
func (p *pass) scaleDown() {
	if p.places <= p.plan.Size {
		return
	}
	var holders []*member
	for _, m := range p.members {
		if m.counted != nil {
			holders = append(holders, m)
		} else if m.surge() && m.Marked {
			// It frees no place, but whoever marked it and lowered replicas has emptied it and expects it to go.
			p.retire(m, expv1.RetiredScaleDown)
		}
	}
	p.sortForRemoval(holders, scaleDownRank)
	for len(holders) > 0 && p.places > p.plan.Size {
		n := slices.IndexFunc(holders, func(m *member) bool { return m.rank != holders[0].rank })
		if n < 0 {
			n = len(holders)
		}
		fromFullestZone(holders[:n], p.shrink)
		holders = holders[n:]
	}
	if p.places > p.plan.Size {
		p.waitForBudget()
	}
}

// shrink takes one VM's place, if the pool can do without it, and reports whether more must go.
func (p *pass) shrink(m *member) bool {
	switch {
	case m.going():
		p.forgive(m)
	case m.Marked || p.spareExtra(m):
		p.retire(m, expv1.RetiredScaleDown)
	}
	return p.places > p.plan.Size
}

// fill requests the successors that are owed, and then the VMs that the pool's size calls for.
func (p *pass) fill() {
	for _, m := range p.members {
		if m.Intent.Owed {
			p.refill(m)
		}
	}
	for ; p.places < p.plan.Size; p.places++ {
		z := p.zoneForNew()
		if !p.create(z, expv1.Intent{}) && (z == nil || p.room <= 0) {
			return
		}
		z.places++
	}
}

// refill requests the successor that a going VM is owed.
func (p *pass) refill(m *member) {
	intent := expv1.Intent{Replaces: m.Name, Canary: p.owesCanary(m) && p.canarySlots > 0}
	if intent.Canary {
		p.canarySlots--
	}
	if m.Intent.Retiring == expv1.RetiredUnhealthy || m.Intent.Retiring == expv1.RetiredCancelled {
		intent.Attempt = m.Intent.Attempt
	}
	z := p.zoneForSuccessor(m)
	if z != nil {
		p.place(m, z)
	}
	if p.create(z, intent) && m.rolledOut() {
		p.waitFor(ForVM, "")
	}
}

// rolledOut is true when the VM is going because a rollout replaces or moves it.
func (m *member) rolledOut() bool {
	return m.Intent.Retiring == expv1.RetiredStale || m.Intent.Retiring == expv1.RetiredZoneChange
}
