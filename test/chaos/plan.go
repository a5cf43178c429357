package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/capg-pools/capg-pools/test/gcesim"
)

// plan is everything that a seed decides. Timing is left to the machine.
type plan struct {
	shape    shape
	switches map[gcesim.Switch]bool
	stages   []stage
}

// shape is the pool that a run starts with.
type shape struct {
	replicas           int32
	zones              []string
	surge, unavailable string
	// external leaves the size to an autoscaler.
	pods, kubeadm, canary, external bool
}

// stage is a change to the pool, and what goes wrong during it.
type stage struct {
	change change
	faults []fault
}

func pick[T any](dice *rand.Rand, choices ...T) T { return choices[dice.IntN(len(choices))] }

func oneIn(dice *rand.Rand, n int) bool { return dice.IntN(n) == 0 }

// newPlan takes changes and faults in turn rather than at random, so that a short range of seeds meets them all.
func newPlan(seed uint64) plan {
	p := plan{switches: map[gcesim.Switch]bool{}}
	// Seeds 2n-1 and 2n set every switch the opposite way.
	pairDice := rand.New(rand.NewPCG((seed+1)/2, 1))
	for _, s := range gcesim.Switches() {
		p.switches[s] = oneIn(pairDice, 2) == (seed%2 == 0)
	}

	dice := rand.New(rand.NewPCG(seed, 0))
	budgets := pick(dice, [2]string{"1", "0"}, [2]string{"2", "0"}, [2]string{"1", "1"}, [2]string{"0", "1"}, [2]string{"50%", "34%"})
	p.shape = shape{
		replicas: pick[int32](dice, 2, 3), zones: pick(dice, []string{"a"}, []string{"a"}, []string{"a", "b"}),
		surge: budgets[0], unavailable: budgets[1],
		pods: oneIn(dice, 2), kubeadm: oneIn(dice, 2), canary: oneIn(dice, 4), external: oneIn(dice, 5),
	}
	upset := upsets[seed%uint64(len(upsets))]
	if upset.needs != nil {
		upset.needs(&p.shape)
	}

	changes := []change{createPool, rollImage, upset, deletePool}
	if upset.last {
		changes = []change{createPool, rollImage, upset}
	}
	for i, c := range changes {
		d := dealer{dice: dice, plan: &p, change: c, unused: slices.Clone(c.writes)}
		dice.Shuffle(len(d.unused), func(i, j int) { d.unused[i], d.unused[j] = d.unused[j], d.unused[i] })
		p.stages = append(p.stages, stage{c, d.deal(seed + 3*uint64(i))})
	}
	return p
}

func (p plan) String() string {
	var on []string
	for _, s := range gcesim.Switches() {
		if p.switches[s] {
			on = append(on, string(s))
		}
	}
	lines := []string{fmt.Sprintf("pool: %+v", p.shape), "switches on: " + strings.Join(on, " ")}
	for _, s := range p.stages {
		lines = append(lines, s.change.name+":")
		for _, f := range s.faults {
			lines = append(lines, "  "+f.String())
		}
	}
	return strings.Join(lines, "\n")
}
