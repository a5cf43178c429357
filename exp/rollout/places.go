package rollout

import expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"

// A pool's size is a number of places. Each is held by a regular VM, or by a going VM that is owed a successor.
// A place passes from one VM to the next in two writes, and settlePlaces completes any that has had only the
// first. So after any prefix of a plan, no place is lost and none is doubled.

// settlePlaces brings the stored intents in line with what has happened since they were written.
func (p *pass) settlePlaces() {
	for _, m := range p.members {
		old := m.predecessor
		switch {
		case old == nil:
		case !m.Intent.Surge:
			if old.Intent.Owed {
				p.forgive(old)
			}
		case m.going():
			old.failedSuccessors = max(old.failedSuccessors, m.Intent.Attempt)
		case old.going() && leavesPlace(old.Intent.Retiring):
			p.promote(m)
		case old.regular():
			old.successor = m
		}
	}
	// Surge VMs come first, so that none that is leaving is handed a place.
	for _, surge := range []bool{true, false} {
		for _, m := range p.members {
			switch {
			case m.going() || m.Intent.Surge != surge:
			case m.Deleted:
				p.storeRetirement(m, expv1.RetiredByUser)
			case m.Phase >= Deleting:
				p.storeRetirement(m, expv1.RetiredOutside)
			}
		}
	}
	for _, m := range p.members {
		if m.Intent.Owed && m.home.Autoscaled {
			p.forgive(m)
		}
	}
}

// leavesPlace reports whether a VM that goes for that reason leaves its place to a successor.
func leavesPlace(reason expv1.RetireReason) bool {
	return reason != expv1.RetiredScaleDown && reason != expv1.RetiredOutside
}

// retire sends a VM away, and keeps the counts.
func (p *pass) retire(m *member, reason expv1.RetireReason) {
	p.tally(m, -1)
	successor, old := m.successor, m.paired()
	p.storeRetirement(m, reason)
	if !m.Intent.Owed {
		p.place(m, nil)
	}
	if successor != nil && successor.regular() {
		p.place(successor, successor.home)
	}
	if old != nil {
		p.place(old, old.home)
		old.failedSuccessors = m.Intent.Attempt
	}
}

func (p *pass) storeRetirement(m *member, reason expv1.RetireReason) {
	if old := m.paired(); old != nil {
		old.successor = nil
	}
	m.Intent.Retiring = reason
	m.Intent.Owed = leavesPlace(reason) && !m.Intent.Surge && m.successor == nil
	p.store(m)
	if m.successor != nil && leavesPlace(reason) {
		p.promote(m.successor)
	}
	m.successor = nil
}

// paired returns the VM whose place a surge VM waits for, or nil.
func (m *member) paired() *member {
	if m.predecessor != nil && m.predecessor.successor == m {
		return m.predecessor
	}
	return nil
}

// pair makes a surge VM the successor of old, in place of any other.
func (p *pass) pair(m, old *member) {
	if m.paired() == old {
		return
	}
	p.unpair(m)
	m.Intent.Replaces, m.predecessor, old.successor = old.Name, old, m
	p.place(old, m.home)
	p.store(m)
}

func (p *pass) unpair(m *member) {
	if old := m.paired(); old != nil {
		old.successor = nil
		p.place(old, old.home)
	}
}

func (p *pass) promote(m *member) {
	m.Intent.Surge = false
	p.store(m)
}

// forgive ends a going VM's claim to a successor.
func (p *pass) forgive(m *member) {
	m.Intent.Owed = false
	p.place(m, nil)
	p.store(m)
}

func (p *pass) store(m *member) {
	p.plan.Update = append(p.plan.Update, Update{Name: m.Name, Intent: m.Intent})
}

// place counts a VM's place in that zone, or with nil not at all.
func (p *pass) place(m *member, z *zone) {
	if m.counted != nil {
		m.counted.places--
		p.places--
	}
	if m.counted = z; z != nil {
		z.places++
		p.places++
	}
}

// create requests a VM if the zone and the surge budget allow it.
func (p *pass) create(z *zone, intent expv1.Intent) bool {
	switch {
	case z == nil || z.Closed:
		p.waitFor(ForZone, "")
		return false
	case p.room <= 0:
		p.waitForRoom()
		return false
	}
	p.room--
	p.plan.Create = append(p.plan.Create, Creation{Zone: z.Name, Intent: intent})
	return true
}
