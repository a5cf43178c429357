package chaos

import (
	"net/http"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/capg-pools/capg-pools/test/gcesim"
)

func TestASeedAlwaysGivesTheSamePlan(t *testing.T) {
	g := NewWithT(t)
	g.Expect(newPlan(7).String()).To(Equal(newPlan(7).String()))
	g.Expect(newPlan(7).String()).NotTo(Equal(newPlan(8).String()))
}

func TestFiftySeedsMeetEveryFaultWriteAndSwitch(t *testing.T) {
	g := NewWithT(t)
	kinds, crashPoints, statuses, changes := map[kind]int{}, sets.New[write](), sets.New[int](), sets.New[string]()
	timesOn := map[gcesim.Switch]int{}
	for seed := uint64(1); seed <= 50; seed++ {
		p := newPlan(seed)
		for s, on := range p.switches {
			if on {
				timesOn[s]++
			}
		}
		for _, s := range p.stages {
			changes.Insert(s.change.name)
			for _, f := range s.faults {
				kinds[f.kind]++
				switch f.kind {
				case crash:
					crashPoints.Insert(f.write)
				case refusal:
					statuses.Insert(f.injected.Status)
				}
			}
		}
	}
	t.Log(kinds)

	for _, k := range []kind{crash, failover, refusal, lostReply, hang, failedOperation, failedPage, lag, outage, kubernetesRefusal, kubernetesLostReply} {
		g.Expect(kinds).To(HaveKeyWithValue(k, BeNumerically(">=", 5)))
	}
	// Every run lies in wait for this one, outside its plan.
	g.Expect(crashPoints.Insert(deletePoolMachine).UnsortedList()).To(ConsistOf(allWrites))
	g.Expect(statuses.UnsortedList()).To(ContainElements(http.StatusForbidden, http.StatusTooManyRequests, http.StatusInternalServerError))
	g.Expect(changes).To(HaveLen(len(upsets) + 3))
	for _, s := range gcesim.Switches() {
		g.Expect(timesOn[s]).To(BeNumerically("~", 25, 15), "runs with %s on", s)
	}
}

func TestSeedListsAreParsed(t *testing.T) {
	g := NewWithT(t)
	g.Expect(ParseSeeds("3,7-9")).To(Equal([]uint64{3, 7, 8, 9}))
	for _, bad := range []string{"", "x", "5-", "-5", "9-7", "1,,2"} {
		g.Expect(ParseSeeds(bad)).Error().To(MatchError(ContainSubstring("neither a seed")), bad)
	}
}
