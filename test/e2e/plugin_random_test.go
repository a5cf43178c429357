package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

var (
	planSeed  = flag.Uint64("plan-seed", 0, "seed of the first series of random edits; 0 picks one")
	planEdits = flag.Int("plan-edits", 3, "length of each series of random edits")
)

// randomPool is the part of a pool's manifest that the random edits change.
type randomPool struct {
	image, team, diskSize, replicas int
	maxSurge, maxUnavailable        int
	inPlace, canary                 bool
}

func (p randomPool) manifest(c *harness.Cluster) string {
	spec := []string{
		fmt.Sprintf("image: node-v%d", 1+p.image),
		fmt.Sprintf("rootDeviceSize: %d", 30+p.diskSize),
		"additionalLabels: " + []string{"{team: red}", "{team: blue, tier: ''}", "{tier: web}"}[p.team],
		"strategy:",
		fmt.Sprintf("  rollingUpdate: {maxSurge: %d, maxUnavailable: %d}", p.maxSurge, p.maxUnavailable),
	}
	if p.canary {
		spec = append(spec, "  canary: {soak: 1s}")
	}
	if p.inPlace {
		spec = append(spec, "drift: {labelUpdate: InPlace}")
	}
	return gcpPoolYAML(spec...) + machinePoolYAML(c, p.replicas, "v1.34.3")
}

// edit draws the strategy afresh, and changes the VMs' model, their number or both.
func (p randomPool) edit(random *rand.Rand) randomPool {
	another := func(value int) int { return (value + 1 + random.IntN(2)) % 3 }
	budgets := [][2]int{{1, 0}, {2, 0}, {0, 1}, {0, 2}, {1, 1}, {3, 0}}[random.IntN(6)]
	p.maxSurge, p.maxUnavailable, p.inPlace, p.canary = budgets[0], budgets[1], random.IntN(3) > 0, random.IntN(4) == 0
	change := random.IntN(6)
	switch change {
	case 0:
		p.image = another(p.image)
	case 1:
		p.diskSize = another(p.diskSize)
	case 2:
		p.image, p.team = another(p.image), another(p.team)
	case 3, 4:
		p.team = another(p.team)
	}
	if change == 5 || random.IntN(3) == 0 {
		p.replicas = 1 + another(p.replicas-1)
	}
	return p
}

func TestPlanPredictsRandomEdits(t *testing.T) {
	t.Parallel()
	first := *planSeed
	if first == 0 {
		first = uint64(rand.Uint32())
	}
	for series := range uint64(2) {
		t.Run(strconv.FormatUint(series, 10), func(t *testing.T) {
			c := harness.NewCluster(t)
			t.Logf("to repeat: -plan-seed=%d", first)
			random := rand.New(rand.NewPCG(first, series))
			spec := randomPool{replicas: 2, maxSurge: 1}
			applyManifest(c, spec.manifest(c))
			pool := c.Pool("general")
			pool.WaitSettled()
			for range *planEdits {
				spec = spec.edit(random)
				predicted := planOnePool(c, spec.manifest(c))
				t.Logf("%+v: %+v", spec, predicted)
				measured := applyAndMeasure(c, pool, spec.manifest(c))
				// The peak counts VMs that are going, and a scale-down or a soak may see them gone before others come.
				if predicted.Replaced > 0 && (spec.canary || predicted.Removed > 0) {
					predicted.Peak = min(predicted.Peak, measured.Peak)
				}
				c.Expect(measured).To(Equal(predicted), "seed %d", first)
			}
		})
	}
}

// applyAndMeasure counts, from the simulator's journal and the observer, what a manifest does to a pool.
func applyAndMeasure(c *harness.Cluster, pool *harness.Pool, manifest string) plannedVMs {
	began, before := time.Now(), pool.VMs()
	created, deleted := len(pool.VMEvents(gcesim.EventCreated)), len(pool.VMEvents(gcesim.EventDeleted))
	// A plan is for both objects at once, and kubectl writes them one after the other.
	c.SetPaused(true)
	pool.WaitReason(clusterv1.PausedCondition, clusterv1.PausedReason)
	applyManifest(c, manifest)
	c.SetPaused(false)
	runPlugin(c, 0, "", "status general --watch --timeout 5m")
	c.Expect(pool.Stale()).To(BeEmpty())
	pool.WaitSettled()

	created, deleted = len(pool.VMEvents(gcesim.EventCreated))-created, len(pool.VMEvents(gcesim.EventDeleted))-deleted
	extremes, err := c.Observer.Extremes(c.Ctx, pool.Name, began)
	c.Must(err)
	replaced := min(created, deleted)
	measured := plannedVMs{Now: len(before), Replaced: replaced, Added: created - replaced, Removed: deleted - replaced, Peak: extremes.HighestVMs}
	for _, vm := range pool.VMs() {
		if slices.ContainsFunc(before, func(old gcesim.VM) bool {
			return old.Name == vm.Name && fmt.Sprint(old.Labels) != fmt.Sprint(vm.Labels)
		}) {
			measured.InPlace++
		}
	}
	return measured
}
