package observer

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/capg-pools/capg-pools/test/gcesim"
)

// bounds returns the lowest floor and highest ceiling of any spec that the provider may have acted on in the period.
func (r *review) bounds(p *pool, decided, done time.Time) (floor, ceiling int) {
	from, to := decided.Add(-lag), done.Add(skew)
	if p.machinePool.at(done).external {
		from = from.Add(-r.pollInterval)
	}
	from = latest(from, p.machinePool[0].at)
	floor = math.MaxInt
	for _, replicas := range p.replicas.during(from, to) {
		for _, facts := range p.facts.during(from, to) {
			_, unavailable := facts.budgets(replicas.low)
			surge, _ := facts.budgets(replicas.high)
			if !facts.exists {
				unavailable = 0
			}
			floor, ceiling = min(floor, replicas.low-unavailable), max(ceiling, replicas.high+surge)
		}
	}
	return floor, ceiling
}

func (f poolFact) budgets(replicas int) (surge, unavailable int) {
	// Admission lets only numbers and percentages through.
	surge, _ = intstr.GetScaledValueFromIntOrPercent(&f.maxSurge, replicas, true)
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(&f.maxUnavailable, replicas, false)
	if surge == 0 && unavailable == 0 {
		unavailable = 1
	}
	return surge, unavailable
}

func (r *review) checkAvailability(p *pool) {
	taken := map[*vm]time.Time{}
	for _, v := range p.vms {
		taken[v] = v.taken()
	}
	for _, v := range p.vms {
		at := taken[v]
		if at.Equal(never) || v.named().Before(at.Add(skew)) || p.deleting(at.Add(skew)) {
			continue
		}
		// A choice that was recorded may be carried out later, after a crash for instance.
		decided := earliest(at, v.poolMachine.first(func(f poolMachineFact) bool { return f.retiring }))
		from, justBefore := decided.Add(-lag), at.Add(-time.Nanosecond)
		// News of the Node may trail, but its failing because the VM was deleted is no excuse.
		nodeSeen := at.Add(skew)
		if deletions := v.did(gcesim.EventDeleting); len(deletions) > 0 {
			nodeSeen = earliest(nodeSeen, deletions[0].Time)
		}
		if !v.machine.always(from, justBefore, isAvailable) || !v.nodeReady.always(from, nodeSeen, isTrue) {
			continue
		}
		// One that failed a moment ago still counts, as the provider cannot have known. One that it took does not.
		left := p.count(func(other *vm) bool { return taken[other].After(at) && other.machine.ever(from, at, isAvailable) })
		if floor, _ := r.bounds(p, decided, at); left < floor {
			r.report(Availability, at, "taking %s left pool %s with %d available, below %d", v.name, p.name, left, floor)
		}
	}
}

func (r *review) checkSurge(p *pool) {
	named := map[*vm]time.Time{}
	for _, v := range p.vms {
		named[v] = v.named()
	}
	for _, v := range p.vms {
		for _, e := range v.did(gcesim.EventCreated) {
			count := p.count(func(other *vm) bool { return other.exists.at(e.Time) && named[other].After(e.Time.Add(skew)) })
			if _, ceiling := r.bounds(p, earliest(v.intended, e.Time), e.Time); count > ceiling {
				r.report(Surge, e.Time, "creating %s took pool %s to %d VMs, above %d", v.name, p.name, count, ceiling)
			}
		}
	}
}

// Extremes are the worst that a pool has been since it first had all its replicas available.
type Extremes struct{ LowestAvailable, HighestVMs int }

// extremes begins no earlier than since.
func (p *pool) extremes(since time.Time) Extremes {
	var moments timeline[bool]
	for _, v := range p.vms {
		moments = append(moments, v.exists...)
		for _, s := range v.machine {
			moments = append(moments, sample[bool]{at: s.at})
		}
	}
	full := never
	for _, m := range moments {
		if m.at.Before(full) && !p.deleting(m.at) && p.availableCount(m.at) >= p.replicas.at(m.at).low {
			full = m.at
		}
	}
	since = latest(since, full)
	e := Extremes{LowestAvailable: p.availableCount(since), HighestVMs: p.vmCount(since)}
	for _, m := range moments {
		if m.at.After(since) && !p.deleting(m.at.Add(skew)) {
			e = Extremes{min(e.LowestAvailable, p.availableCount(m.at)), max(e.HighestVMs, p.vmCount(m.at))}
		}
	}
	return e
}
