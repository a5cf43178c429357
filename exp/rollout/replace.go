package rollout

import expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"

// reasonToReplace says why a rollout should replace a regular VM, if it should.
func (p *pass) reasonToReplace(m *member) expv1.RetireReason {
	switch {
	case m.Deferred:
		return ""
	case m.Verdict == Stale && (!m.home.removed || !p.leftToAutoscaler()):
		return expv1.RetiredStale
	case m.home.removed, m.successor != nil && p.evensOut(m):
		return expv1.RetiredZoneChange
	default:
		return ""
	}
}

// sortQueue puts the least healthy VMs first.
func (p *pass) sortQueue() {
	p.sortForRemoval(p.queue, byHealth)
	p.unclaimed = p.queue
	for _, m := range p.queue {
		m.home.unclaimed = append(m.home.unclaimed, m)
	}
}

func byHealth(m *member) int { return int(m.Health) }

// hold says what keeps replacements for that reason from starting.
func (p *pass) hold(reason expv1.RetireReason) Cause {
	switch {
	case p.Held:
		return ForHold
	case p.onDelete():
		return ForUser
	case reason == expv1.RetiredStale && p.leftToAutoscaler():
		return ForAutoscaler
	default:
		return Nothing
	}
}

// replace starts as many replacements as the budgets allow: with a surge VM while there is room,
// and then by removing the old VM first.
func (p *pass) replace() {
	gaps, evidence := p.progress()
	for _, m := range p.queue {
		// Removing the old VM frees the quota or the machine that its successor waits for.
		if m.regular() && m.due != "" && m.successor != nil && m.successor.starved() &&
			p.hold(m.due) == Nothing && gaps < max(1, p.maxUnavailable) && p.spare(m) {
			p.retire(m, m.due)
			gaps++
		}
	}

	// Until a VM of the target is seen to work, no old one is given up for it, unless that is the only way.
	removals := 0
	if evidence || p.maxSurge == 0 {
		removals = p.maxUnavailable - gaps
	}
	for _, m := range p.queue {
		if m.regular() && m.due != "" && m.successor == nil {
			p.start(m, &removals)
		}
	}
	fromFullestZone(p.inCrowdedZones(), func(m *member) bool {
		m.due = expv1.RetiredZoneChange
		return p.crowded(m.home) && p.start(m, &removals)
	})
}

// progress returns how many places wait for a successor to work, and whether any VM of the target does.
func (p *pass) progress() (gaps int, evidence bool) {
	for _, m := range p.members {
		if m.Intent.Owed || m.unproven() {
			gaps++
		}
		evidence = evidence || !m.going() && m.fresh() && m.sound()
	}
	return gaps, evidence
}

// inCrowdedZones returns, in order, the VMs that might be moved only to even out the zones.
func (p *pass) inCrowdedZones() []*member {
	var movable []*member
	for _, m := range p.members {
		if m.regular() && m.due == "" && m.successor == nil && m.fresh() && !m.Deferred && p.crowded(m.home) {
			movable = append(movable, m)
		}
	}
	p.sortForRemoval(movable, byHealth)
	return movable
}

// start begins the replacement of m if it can, and otherwise notes why not.
func (p *pass) start(m *member, removals *int) bool {
	if p.hold(m.due) != Nothing {
		p.waitForHold(m.due)
		return false
	}
	if p.proving() && (p.canarySlots <= 0 || m.due != expv1.RetiredStale) {
		p.waitForTurn()
		return false
	}
	z := p.zoneForSuccessor(m)
	switch {
	case z == nil || z.Closed:
		p.waitFor(ForZone, "")
		return false
	case p.room > 0:
		p.startSurge(m, z, expv1.Intent{Canary: p.proving(), Attempt: m.failedSuccessors})
	case *removals > 0 && p.spare(m):
		*removals--
		p.retire(m, m.due)
		p.place(m, z)
	default:
		p.waitForRoom()
		return false
	}
	p.canarySlots--
	return true
}
