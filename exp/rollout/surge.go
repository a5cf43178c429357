package rollout

import expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"

// startSurge requests an extra VM to take old's place.
func (p *pass) startSurge(old *member, z *zone, intent expv1.Intent) bool {
	intent.Replaces, intent.Surge = old.Name, true
	if !p.create(z, intent) {
		return false
	}
	old.successor = &member{VM: VM{Zone: z.Name, Intent: intent}, home: z, predecessor: old}
	p.place(old, z)
	p.waitFor(ForVM, "")
	return true
}

// reviewSurges lets each surge VM take a place, wait for one, or go.
func (p *pass) reviewSurges() {
	for _, m := range p.members {
		if !m.surge() {
			continue
		}
		switch old := m.paired(); {
		case old == nil || old.due == "" && !old.broken && old.Verdict != Unexamined:
			p.findUse(m)
		case !p.suits(m, old):
			p.dismiss(m)
		case m.sound() && m.Verdict != Unexamined:
			p.handOver(m, old)
		case !p.mayFinish(old):
			p.waitForHold(old.due)
		default:
			p.waitFor(m.lacks(), m.Name)
		}
	}
}

// suits reports whether a surge VM is worth having in place of old.
func (p *pass) suits(m, old *member) bool {
	// A repair has to make do with the last good revision while the target cannot be used.
	bestToBeHad := p.Held || p.proving() && !m.Intent.Canary && !m.Created.Before(p.Trial.Began)
	stuck := m.idle() && !p.starting(m)
	if m.broken {
		stuck = p.plan.RepairStopped
	}
	return !m.home.removed && (m.Verdict != Stale || old.broken && (m.sound() || bestToBeHad && !stuck))
}

// handOver retires old in favour of its sound successor.
func (p *pass) handOver(m, old *member) {
	switch {
	case old.due == "" && !old.broken:
		p.waitFor(ForVM, old.Name)
	case !p.mayFinish(old):
		p.waitForHold(old.due)
	case p.spareExtra(old):
		p.retire(old, old.reason())
	case !p.relieve(m):
		p.waitForBudget()
	}
}

func (m *member) reason() expv1.RetireReason {
	if m.broken {
		return expv1.RetiredUnhealthy
	}
	return m.due
}

// mayFinish reports whether a VM whose successor is there may go now.
func (p *pass) mayFinish(old *member) bool {
	return old.broken || !p.Held && (old.due != expv1.RetiredStale || !p.leftToAutoscaler())
}

// relieve gives a surge VM the place of a less healthy VM that has to go anyway. Without that, the surge VM
// would wait for the availability that only the other's replacement can bring, while using up its room.
func (p *pass) relieve(m *member) bool {
	old := p.pick(m, m.Health, func(old *member) bool {
		allowed := old.broken && !p.plan.RepairStopped || old.due != "" && p.hold(old.due) == Nothing
		return allowed && !p.Blind && p.spareExtra(old)
	})
	if old != nil {
		p.pair(m, old)
		p.retire(old, old.reason())
	}
	return old != nil
}

// pick returns a VM in the queue that is less healthy than below, has no other successor, and qualifies:
// m's own predecessor, else the first in m's zone, else the first in any.
func (p *pass) pick(m *member, below Health, qualifies func(*member) bool) *member {
	if old := m.paired(); old != nil && old.Health < below && qualifies(old) {
		return old
	}
	for _, list := range []*[]*member{&m.home.unclaimed, &p.unclaimed} {
		// Dropping the claimed keeps a pass linear when thousands of surge VMs pick.
		for len(*list) > 0 && (*list)[0].claimed() {
			*list = (*list)[1:]
		}
		for _, old := range *list {
			if old.Health >= below {
				break
			}
			if !old.claimed() && qualifies(old) {
				return old
			}
		}
	}
	return nil
}

func (m *member) claimed() bool { return m.going() || m.successor != nil }

// findUse deals with a surge VM whose predecessor has vanished or may stay.
func (p *pass) findUse(m *member) {
	if m.Verdict == Stale || m.home.removed {
		p.dismiss(m)
		return
	}
	if p.places < p.plan.Size {
		p.unpair(m)
		p.promote(m)
		p.place(m, m.home)
		return
	}
	if old := p.pick(m, Available+1, func(old *member) bool { return old.due != "" }); old != nil {
		p.pair(m, old)
		p.waitFor(m.lacks(), m.Name)
		return
	}
	p.dismiss(m)
}

// dismiss removes a surge VM that is of no use.
func (p *pass) dismiss(m *member) {
	reason := expv1.RetiredScaleDown
	if m.Verdict == Stale {
		reason = expv1.RetiredStale
	}
	switch {
	case p.Held && !m.idle():
		p.waitFor(ForHold, "")
	case p.spareExtra(m):
		m.Intent.Attempt = 0
		p.retire(m, reason)
	case !p.relieve(m):
		p.waitForBudget()
	}
}
