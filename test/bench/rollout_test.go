package bench

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	toolscache "k8s.io/client-go/tools/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/gcesim"
	"github.com/capg-pools/capg-pools/test/sandbox"
)

const (
	podsPerNode = 2
	// samples is odd, so that it has a median.
	samples = 9
)

func BenchmarkMediumPool(b *testing.B) {
	medium := sharedPool(b, mediumSize(), sandbox.Options{Boot: 10 * time.Second}, (*pool).create)
	b.Run("Rollout", func(b *testing.B) { measureRollout(medium(b)) })
	b.Run("Reaction", func(b *testing.B) { measureReaction(medium(b)) })
}

func measureRollout(p *pool) {
	// The budget never holds up a drain, which would raise the floor.
	pods := int32(podsPerNode * p.size)
	p.must(p.inSandbox().RunWorkload(p.ctx, p.workload, "web", pods, pods))
	observer := p.observe()
	defer observer.Stop()
	informers, stop := p.watch()
	defer stop()
	drainsBegun, drainsEnded := p.noteDeletions(informers, &clusterv1.Machine{}), p.noteDeletions(informers, &expv1.GCPMachinePoolMachine{})

	began := p.changeImage()
	took := p.awaitDeleted(began, p.size)[p.size-1].Time.Sub(began.Time)
	p.awaitSettled()
	p.Expect(observer.Violations(p.ctx)).To(BeEmpty())

	journal := p.journal(began)
	p.Expect(events(journal, gcesim.EventCreated)).To(HaveLen(p.size))
	boot := p.medianSpan(times(journal, gcesim.EventCreated), times(journal, gcesim.EventRunning))
	drain := p.medianSpan(drainsBegun(), drainsEnded())
	deletion := p.medianSpan(times(journal, gcesim.EventDeleting), times(journal, gcesim.EventDeleted))
	steps := (p.size + p.surge() - 1) / p.surge()
	floor := time.Duration(steps) * (boot + drain + deletion)
	report(p.b, figure{
		name: fmt.Sprintf("Rollout of %d VMs with pods, surge %d", p.size, p.surge()), value: took.Seconds() / floor.Seconds(), unit: "x the floor", target: 1.15,
		basis: fmt.Sprintf("%.1f s; floor %.1f s = %d x (boot %.2f s + drain %.2f s + deletion %.2f s)",
			took.Seconds(), floor.Seconds(), steps, boot.Seconds(), drain.Seconds(), deletion.Seconds()),
	})
	calls := p.calls(began)
	total := len(calls)
	reads := len(slices.DeleteFunc(calls, func(e gcesim.Entry) bool { return e.Write }))
	report(p.b, figure{
		name: "Compute calls in that rollout", value: float64(total) / float64(p.size), unit: "per VM", target: 3,
		basis: fmt.Sprintf("%d reads, %d writes", reads, total-reads),
	})
}

// noteDeletions returns a function that tells when each object of a kind was first seen to be deleted.
// Cluster API's drain lasts from the deletion of a Machine to that of its GCPMachinePoolMachine.
func (r *rig) noteDeletions(informers cache.Cache, kind client.Object) func() map[string]time.Time {
	var lock sync.Mutex
	seen := map[string]time.Time{}
	informer, err := informers.GetInformer(r.ctx, kind)
	r.must(err)
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(_, updated any) {
		lock.Lock()
		defer lock.Unlock()
		if object := updated.(client.Object); object.GetDeletionTimestamp() != nil && seen[object.GetName()].IsZero() {
			seen[object.GetName()] = time.Now()
		}
	}})
	r.must(err)
	return func() map[string]time.Time {
		lock.Lock()
		defer lock.Unlock()
		return maps.Clone(seen)
	}
}

// times tells when an event happened to each VM.
func times(journal []gcesim.Entry, event string) map[string]time.Time {
	byVM := map[string]time.Time{}
	for _, e := range events(journal, event) {
		byVM[e.Name] = e.Time
	}
	return byVM
}

func (p *pool) medianSpan(begun, ended map[string]time.Time) time.Duration {
	var spans []time.Duration
	for vm, end := range ended {
		p.Expect(begun).To(HaveKey(vm))
		spans = append(spans, end.Sub(begun[vm]))
	}
	p.Expect(len(spans)).To(BeNumerically(">=", p.size))
	return median(spans)
}

// measureReaction leaves the VMs stale, so that no sample waits for a rollout.
func measureReaction(p *pool) {
	var reactions []time.Duration
	for i := range samples {
		changed := p.edit(func(spec *expv1.GCPMachinePoolSpec) {
			spec.Strategy.Type, spec.AdditionalLabels = expv1.OnDeleteStrategy, infrav1.Labels{"sample": strconv.Itoa(i)}
		})
		reactions = append(reactions, p.reaction(changed))
		p.awaitCall(changed, func(e gcesim.Entry) bool { return e.Method == "compute.instanceGroupManagers.setInstanceTemplate" })
	}
	report(p.b, figure{
		name: fmt.Sprintf("Spec change to first Compute write, %d VMs", p.size), value: median(reactions).Seconds(), unit: "s", target: 1,
		basis: fmt.Sprintf("median of %d; slowest %.2f s", samples, slices.Max(reactions).Seconds()),
	})
}
