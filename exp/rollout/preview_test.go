package rollout

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
)

// large is a pool in three zones whose VMs all have one verdict.
func large(size int, verdict Verdict, options ...option) State {
	s := pool(size, "", append([]option{across("a", "b", "c")}, options...)...)
	for i := range size {
		created := ago(10000 + i*7919%size)
		s.VMs = append(s.VMs, VM{
			Name: fmt.Sprintf("workers-3f9a1c-%05d", i), Zone: s.Zones[i%3].Name,
			Created: created, Since: created, Phase: Born, Verdict: verdict, Health: Available,
		})
	}
	return s
}

func TestPreview(t *testing.T) {
	for name, tc := range map[string]struct {
		state State
		want  Forecast
	}{
		"no change":     {large(3, Current), Forecast{PeakVMs: 3, LowestAvailable: 3}},
		"with a canary": {large(3, Stale, proving(1)), Forecast{Replaced: 3, Created: 3, Removed: 3, PeakVMs: 4, LowestAvailable: 3}},
		"a drain that outlasts the soak": {
			large(2, Stale, proving(1), budgets("2", "0")), Forecast{Replaced: 2, Created: 2, Removed: 2, PeakVMs: 4, LowestAvailable: 2},
		},
		"a scale-up whose VM is the first to boot": {
			pool(3, "v1 stale, v2 stale", budgets("1", "2")), Forecast{Replaced: 2, Created: 3, Removed: 2, PeakVMs: 4, LowestAvailable: 1},
		},
		"room for every successor": {
			large(3, Stale, budgets("3", "2")), Forecast{Replaced: 3, Created: 3, Removed: 3, PeakVMs: 6, LowestAvailable: 3},
		},
		"a scale-up during the soak": {
			pool(5, "v1 stale, v2 for=v0 canary age=3 since=1", proving(1), budgets("2", "0")),
			Forecast{Replaced: 4, Created: 7, Removed: 4, PeakVMs: 7, LowestAvailable: 2},
		},
		"a clock that is behind the canary's": {
			pool(2, "v1 stale, v2 for=v0 canary age=3 since=-1", proving(1)),
			Forecast{Replaced: 1, Created: 1, Removed: 1, PeakVMs: 3, LowestAvailable: 2},
		},
		"a canary that flaps": {
			pool(2, "v1 stale, v2 for=v0 canary age=40 since=1", proving(1)), Forecast{PeakVMs: 2, LowestAvailable: 2, Cause: ForHold},
		},
		"the last VM waits for its successor": {
			pool(1, "v1 stale, v2 stale", budgets("1", "1")), Forecast{Replaced: 1, Created: 1, Removed: 2, PeakVMs: 2, LowestAvailable: 1},
		},
		"the last VM waits for the canary": {
			large(2, Stale, proving(1), budgets("0", "2")), Forecast{Replaced: 2, Created: 2, Removed: 2, PeakVMs: 2, LowestAvailable: 1},
		},
		"without surge": {large(9, Stale, budgets("0", "25%")), Forecast{Replaced: 9, Created: 9, Removed: 9, PeakVMs: 9, LowestAvailable: 7}},
		"in place":      {large(3, Mislabelled), Forecast{Relabelled: 3, PeakVMs: 3, LowestAvailable: 3}},
		"held":          {large(3, Stale, held), Forecast{PeakVMs: 3, LowestAvailable: 3, Cause: ForHold}},
		"a scale-down":  {pool(1, "v1 stale, v2 stale"), Forecast{Replaced: 1, Created: 1, Removed: 2, PeakVMs: 2, LowestAvailable: 1}},
		"a deferral":    {pool(2, "v1 stale deferred, v2 stale"), Forecast{Replaced: 1, Created: 1, Removed: 1, PeakVMs: 3, LowestAvailable: 2, Cause: ForDeferral}},
		"thousands":     {large(5000, Stale), Forecast{Replaced: 5000, Created: 5000, Removed: 5000, PeakVMs: 5001, LowestAvailable: 5000}},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			before := slices.Clone(tc.state.VMs)
			g.Expect(Preview(tc.state)).To(Equal(tc.want))
			g.Expect(slices.Equal(tc.state.VMs, before)).To(BeTrue())
			g.Expect(tc.state.Trial == nil || tc.state.Trial.Proving).To(BeTrue())
		})
	}
}

func TestPreviewForetellsAHistory(t *testing.T) {
	play(t, func(w *world) {
		w.lags, w.crashes = false, false
		w.edit(works)
		if w.Strategy.Canary != nil && w.chance(50) {
			// The pool is resized during a soak, which is made long enough not to end meanwhile.
			for plan := w.pass(); w.Trial != nil && w.Trial.Proving && plan.Wait.Cause != ForSoak; plan = w.pass() {
				w.tick()
			}
			w.Strategy.Canary.Soak = "1h"
			w.created, w.retired = 0, 0
			w.peak, w.lowest = w.count((*machine).exists), w.count((*machine).available)
		}
		w.scaleTo(w.rand.IntN(11))
		forecast := Preview(w.view())
		// Some drains outlast a boot, and some a soak.
		for _, m := range w.machines {
			m.drainBlocked = w.chance(50)
		}
		for range w.rand.IntN(30) {
			w.tick()
			w.pass()
		}
		for _, m := range w.machines {
			m.drainBlocked = false
		}
		w.settle()
		w.logf("%+v; peak %d, lowest %d", forecast, w.peak, w.lowest)
		w.require(forecast.Created == w.created && forecast.Removed == w.retired && forecast.Cause == Nothing, "the forecast was wrong")
		w.require(w.peak <= forecast.PeakVMs, "there were more VMs than forecast")
		w.require(w.lowest >= forecast.LowestAvailable, "fewer were available than forecast")
	})
}

func TestSkippingAheadChangesNoForecast(t *testing.T) {
	g := NewWithT(t)
	for seed := range uint64(100) {
		w := newWorld(seed)
		s := large(40, Stale, proving(0))
		s.Strategy, s.Zones, s.Rebalance, s.Replicas = w.Strategy, w.Zones, w.chance(50), 30+w.rand.IntN(20)
		s.Zones[0].Closed = w.chance(20)
		s.VMs[0].Verdict, s.VMs[0].Health = Current, oneOf(w, Available, Available, Unavailable)
		for range 3 {
			describe(&s.VMs[w.rand.IntN(40)], oneOf(w, "down", "deferred", "deleted", "mislabelled", "joining", "marked"), "")
		}
		g.Expect(Preview(s)).To(Equal(newRehearsal(s).run(false)), "seed %d", seed)
	}
}

func BenchmarkNext(b *testing.B) {
	rolling := newRehearsal(large(10000, Stale, budgets("20%", "10%"), onTrial))
	for range 3 {
		rolling.apply(Next(rolling.State))
		rolling.endBoots()
		rolling.endDrains()
	}
	shrinking := large(10000, Current)
	shrinking.Replicas = 5000
	rebalancing := large(10000, Current, across("a", "b", "c", "d"), rebalance, budgets("20%", "10%"))
	// A zone is down, so that successors in the others must each find another VM to relieve.
	outage := newRehearsal(large(10000, Stale, budgets("20%", "0")))
	outage.apply(Next(outage.State))
	outage.endBoots()
	for i := 0; i < 10000; i += 3 {
		outage.VMs[i].Health = Unavailable
	}
	for name, s := range map[string]State{
		"settled": large(10000, Current), "starting": large(10000, Stale), "mid-rollout": rolling.State,
		"scale-down": shrinking, "new zone": rebalancing, "zone outage": outage.State,
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Next(s)
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N), "ms/pass")
			b.ReportMetric(20, "target-ms/pass")
		})
	}
}

func BenchmarkPreview(b *testing.B) {
	for name, s := range map[string]State{
		"new image": large(3000, Stale), "new zone": large(3000, Current, across("a", "b", "c", "d"), rebalance),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Preview(s)
			}
		})
	}
}
