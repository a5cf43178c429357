package rollout

import (
	"time"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

// maxTokenRetries is how often a VM on trial is made again because it ran and did not join before its token
// died. Tokens live no longer than the default deadline, so without a limit a silent image would never fail.
const maxTokenRetries = 2

// judge decides the outcome of the revision on trial.
func (p *pass) judge() {
	if p.Trial == nil || p.Held {
		return
	}
	for _, m := range p.members {
		if !m.going() && p.onTrial(m) && !m.sound() && p.missedDeadline(m) {
			p.fail(m)
			return
		}
	}
	switch {
	case p.Trial.Proving && p.proven():
		p.turn(Proven)
	case !p.Trial.Proving && p.good():
		p.plan.Outcome = Good
	}
}

// turn sets an outcome that changes which revision VMs are made from, and so leaves making them to the next pass.
func (p *pass) turn(outcome Outcome) {
	p.plan.Outcome, p.room, p.canarySlots = outcome, 0, 0
	p.reached(p.Now.Add(time.Second))
}

func (p *pass) fail(m *member) {
	p.turn(Failed)
	p.Held = true
	p.plan.Wait = Wait{Cause: m.lacks(), VM: m.Name}
}

// lacks says what keeps a VM from being sound.
func (m *member) lacks() Cause {
	if m.Health == Available && m.FailingGate != "" {
		return ForGate
	}
	return ForVM
}

// madeForTrial is true for a VM that is evidence about the revision on trial.
func (p *pass) madeForTrial(m *member) bool {
	return p.Trial != nil && m.fresh() && m.Verdict != Mislabelled && !m.Created.Before(p.Trial.Began)
}

// onTrial is true for a VM whose failure fails the revision.
func (p *pass) onTrial(m *member) bool { return p.deadline > 0 && p.madeForTrial(m) }

// keptAsEvidence is true for a VM that must fail its revision, or be inspected, rather than be repaired.
func (p *pass) keptAsEvidence(m *member) bool {
	if m.Verdict == Unexamined {
		return p.proving() && m.Intent.Canary
	}
	// No verdict comes in a pause or between windows, so once the canaries have passed, repair need not wait for one.
	return p.onTrial(m) && (p.proving() || !p.Held)
}

func (p *pass) outlivedTokens(m *member) bool {
	mayBeOnTrial := p.onTrial(m) || p.Trial != nil && p.deadline > 0 && m.Verdict == Unexamined
	return mayBeOnTrial && m.TokenDead && m.Phase == Born && m.Health == Unjoined && m.Intent.Attempt >= maxTokenRetries
}

func (p *pass) missedDeadline(m *member) bool {
	if p.outlivedTokens(m) && m.Created.After(p.Trial.Since) {
		return true
	}
	return p.overdue(m, later(later(m.Created, m.Since), p.Trial.Since))
}

// owesCanary is true when the successor that m is owed should be a canary.
func (p *pass) owesCanary(m *member) bool {
	return m.Intent.Owed && (m.Intent.Retiring == expv1.RetiredStale || m.Intent.Canary && m.Verdict != Stale)
}

func (m *member) canary() bool { return m.Intent.Canary && m.Verdict != Stale && !m.going() }

// proven reports whether the rest may follow the canaries, and finds how many are still to be made.
func (p *pass) proven() bool {
	if p.Strategy.Canary == nil || p.plan.Size == 0 || p.onDelete() || p.leftToAutoscaler() {
		return true
	}
	var canaries []*member
	var deferred, candidates bool
	for _, m := range p.members {
		switch {
		case m.canary():
			canaries = append(canaries, m)
		case p.owesCanary(m):
			candidates = true
		case !m.regular() || m.fresh() || m.successor != nil && m.successor.canary():
		case m.Deferred:
			deferred = true
		default:
			candidates = true
		}
	}
	p.canarySlots = min(max(int(p.Strategy.Canary.Replicas), 1), p.plan.Size) - len(canaries)
	if p.canarySlots > 0 && candidates {
		return false
	}
	if len(canaries) == 0 {
		return !deferred
	}
	return p.soaked(canaries)
}

// soaked reports whether all canaries have taken their places and been sound for long enough.
func (p *pass) soaked(canaries []*member) bool {
	soak := p.Strategy.Canary.Soak.Or(0)
	started, last := p.Trial.Since, canaries[0]
	for _, m := range canaries {
		if !m.sound() || !m.fresh() {
			p.waitFor(m.lacks(), m.Name)
			return false
		}
		if m.surge() {
			return false
		}
		started = later(started, m.Created)
		if m.Since.After(last.Since) {
			last = m
		}
	}
	until := later(last.Created, last.Since).Add(soak)
	if p.reached(until) {
		return true
	}
	// Each break starts the soak and the deadline afresh, so a canary that flaps needs a limit of its own.
	if p.onTrial(last) && last.Since.After(started.Add(p.deadline+soak)) {
		p.fail(last)
	} else if p.waitFor(ForSoak, last.Name) {
		p.plan.Wait.Until = until
	}
	return false
}

// good reports whether the target has replaced the pool and works. An empty pool is no evidence.
func (p *pass) good() bool {
	for _, m := range p.members {
		if m.going() {
			if m.Intent.Owed {
				return false
			}
		} else if m.surge() || !m.fresh() || m.Verdict == Mislabelled || !m.sound() && m.Intent.Replaces != "" && p.madeForTrial(m) {
			return false
		}
	}
	return p.sound > 0
}
