package harness

import (
	"fmt"
	"slices"
	"time"

	"github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/gcesim"
	"github.com/capg-pools/capg-pools/test/sandbox"
	"github.com/capg-pools/capg-pools/test/sandbox/observer"
)

// Pool is a MachinePool and its GCPMachinePool. A VM, its Node, its Machine and its GCPMachinePoolMachine share a name.
type Pool struct {
	sandbox.Pool
	c *Cluster
}

// PoolObjects are what CreatePool is about to create.
type PoolObjects struct {
	MachinePool    *clusterv1.MachinePool
	GCPMachinePool *expv1.GCPMachinePool
	// KubeadmConfig is nil for a pool with the cluster's plain bootstrap Secret.
	KubeadmConfig *bootstrapv1.KubeadmConfig
}

// PoolOption changes a pool before it is created.
type PoolOption func(*PoolObjects)

// WithSpec edits the GCPMachinePool's spec.
func WithSpec(edit func(*expv1.GCPMachinePoolSpec)) PoolOption {
	return func(o *PoolObjects) { edit(&o.GCPMachinePool.Spec) }
}

// WithBudgets sets maxSurge and maxUnavailable, such as "1" or "25%".
func WithBudgets(maxSurge, maxUnavailable string) PoolOption {
	return WithSpec(func(spec *expv1.GCPMachinePoolSpec) {
		spec.Strategy.RollingUpdate.MaxSurge = new(intstr.Parse(maxSurge))
		spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.Parse(maxUnavailable))
	})
}

// InZones sets the MachinePool's failure domains from suffixes such as "a".
func InZones(suffixes ...string) PoolOption {
	return func(o *PoolObjects) {
		for _, suffix := range suffixes {
			o.MachinePool.Spec.FailureDomains = append(o.MachinePool.Spec.FailureDomains, gcesim.Region+"-"+suffix)
		}
	}
}

// ExternallyManaged leaves the pool's size to an autoscaler.
func ExternallyManaged() PoolOption {
	return func(o *PoolObjects) {
		metav1.SetMetaDataAnnotation(&o.MachinePool.ObjectMeta, clusterv1.ReplicasManagedByAnnotation, "cluster-autoscaler")
	}
}

// NewPool creates a pool of node-v1 VMs and waits until it has settled.
func (c *Cluster) NewPool(name string, replicas int32, options ...PoolOption) *Pool {
	c.t.Helper()
	p := c.CreatePool(name, replicas, options...)
	p.WaitSettled()
	return p
}

// CreatePool is NewPool without the wait.
func (c *Cluster) CreatePool(name string, replicas int32, options ...PoolOption) *Pool {
	c.t.Helper()
	p, o := c.Pool(name), &PoolObjects{}
	o.MachinePool, o.GCPMachinePool = p.Objects(replicas)
	for _, option := range options {
		option(o)
	}
	if o.KubeadmConfig != nil {
		c.Must(c.Management.Create(c.Ctx, o.KubeadmConfig))
	}
	c.Must(sandbox.CreateAll(c.Ctx, c.Management, o.GCPMachinePool, o.MachinePool))
	return p
}

// Pool refers by its MachinePool's name to a pool that was made some other way.
func (c *Cluster) Pool(name string) *Pool {
	return &Pool{Pool: sandbox.Pool{Cluster: c.Cluster, Name: name}, c: c}
}

// State reads the pool's objects and VMs, each list sorted by name.
func (p *Pool) State() *sandbox.PoolState {
	p.c.t.Helper()
	state, err := p.Read(p.c.Ctx, p.c.Management, p.c.Sim)
	p.c.Must(err)
	return state
}

// Get reads the GCPMachinePool.
func (p *Pool) Get() *expv1.GCPMachinePool {
	p.c.t.Helper()
	return Get[expv1.GCPMachinePool](p.c, p.infrastructureName())
}

func (p *Pool) infrastructureName() string {
	p.c.t.Helper()
	return Get[clusterv1.MachinePool](p.c, p.Name).Spec.Template.Spec.InfrastructureRef.Name
}

// Edit changes the GCPMachinePool's spec.
func (p *Pool) Edit(edit func(*expv1.GCPMachinePoolSpec)) {
	p.c.t.Helper()
	Edit(p.c, p.infrastructureName(), func(pool *expv1.GCPMachinePool) { edit(&pool.Spec) })
}

// EditMachinePool changes the MachinePool.
func (p *Pool) EditMachinePool(edit func(*clusterv1.MachinePool)) {
	p.c.t.Helper()
	Edit(p.c, p.Name, edit)
}

// SetImage switches to an image of the project, such as node-v2.
func (p *Pool) SetImage(name string) {
	p.c.t.Helper()
	p.Edit(func(spec *expv1.GCPMachinePoolSpec) { spec.Image, spec.ImageFamily = p.c.Image(name), "" })
}

// Scale sets the MachinePool's replicas.
func (p *Pool) Scale(replicas int32) {
	p.c.t.Helper()
	p.EditMachinePool(func(pool *clusterv1.MachinePool) { pool.Spec.Replicas = &replicas })
}

// Delete asks for the MachinePool's deletion.
func (p *Pool) Delete() {
	p.c.t.Helper()
	p.c.Must(p.c.Management.Delete(p.c.Ctx, Get[clusterv1.MachinePool](p.c, p.Name)))
}

// WaitSettled waits until the pool has its replicas, all available and up to date. Only a change to the GCPMachinePool
// or to replicas is sure to have been noticed by then; after any other, use WaitReplaced.
func (p *Pool) WaitSettled() {
	p.c.t.Helper()
	p.Wait((*sandbox.PoolState).Settled)
}

// WaitSteady waits until the pool has its replicas and all are available, stale or not.
func (p *Pool) WaitSteady() {
	p.c.t.Helper()
	p.Wait((*sandbox.PoolState).Steady)
}

// WaitReplaced waits until the named VMs are gone and the pool has settled.
func (p *Pool) WaitReplaced(names ...string) {
	p.c.t.Helper()
	p.Wait(func(s *sandbox.PoolState) error {
		for _, vm := range s.VMs {
			if slices.Contains(names, vm.Name) {
				return fmt.Errorf("VM %s still exists", vm.Name)
			}
		}
		return s.Settled()
	})
}

// WaitGone waits until the pool has no object and no VM.
func (p *Pool) WaitGone() {
	p.c.t.Helper()
	p.c.Eventually(p.State).Should(gomega.SatisfyAll(
		gomega.HaveField("MachinePool.Name", ""), gomega.HaveField("GCPMachinePool.Name", ""),
		gomega.HaveField("Machines", gomega.BeEmpty()), gomega.HaveField("PoolMachines", gomega.BeEmpty()), gomega.HaveField("VMs", gomega.BeEmpty())))
}

// Wait polls until check passes. Timeout starts again whenever a VM comes or goes, up to three times its length.
func (p *Pool) Wait(check func(*sandbox.PoolState) error) {
	p.c.t.Helper()
	var seen []string
	var progressed time.Time
	p.c.Eventually(func() error {
		state := p.State()
		if names := vmNames(state.VMs); progressed.IsZero() || !slices.Equal(names, seen) {
			seen, progressed = names, time.Now()
		}
		err := check(state)
		if err != nil && time.Since(progressed) > Timeout {
			return gomega.StopTrying("no progress").Wrap(err)
		}
		return err
	}).WithTimeout(3 * Timeout).Should(gomega.Succeed())
}

// Condition returns a condition of the GCPMachinePool, or a zero one.
func (p *Pool) Condition(kind string) metav1.Condition {
	p.c.t.Helper()
	return ptr.Deref(meta.FindStatusCondition(p.Get().Status.Conditions, kind), metav1.Condition{})
}

// WaitReason waits until a condition of the GCPMachinePool has the reason and a message with all the parts.
func (p *Pool) WaitReason(kind, reason string, messageParts ...string) metav1.Condition {
	p.c.t.Helper()
	matchers := []gomega.OmegaMatcher{gomega.HaveField("Reason", reason)}
	for _, part := range messageParts {
		matchers = append(matchers, gomega.HaveField("Message", gomega.ContainSubstring("%s", part)))
	}
	var condition metav1.Condition
	p.c.Eventually(func() metav1.Condition {
		condition = p.Condition(kind)
		return condition
	}).Should(gomega.SatisfyAll(matchers...), "condition %s", kind)
	return condition
}

// VMs returns the pool's VMs, unborn and departing ones included.
func (p *Pool) VMs() []gcesim.VM {
	p.c.t.Helper()
	return p.State().VMs
}

// VMNames returns the names of VMs, sorted.
func (p *Pool) VMNames() []string {
	p.c.t.Helper()
	return vmNames(p.VMs())
}

func vmNames(vms []gcesim.VM) []string {
	names := make([]string, len(vms))
	for i, vm := range vms {
		names[i] = vm.Name
	}
	slices.Sort(names)
	return names
}

// Images counts VMs by image.
func (p *Pool) Images() map[string]int {
	p.c.t.Helper()
	counts := map[string]int{}
	for _, vm := range p.VMs() {
		counts[vm.Image]++
	}
	return counts
}

// Stale names the VMs whose latestModelApplied is false.
func (p *Pool) Stale() (names []string) {
	p.c.t.Helper()
	for _, machine := range p.State().PoolMachines {
		if !ptr.Deref(machine.Status.LatestModelApplied, true) {
			names = append(names, machine.Name)
		}
	}
	return names
}

// VMEvents names, oldest first, the VMs that the journal shows an event for, such as gcesim.EventCreated.
func (p *Pool) VMEvents(event string) (names []string) {
	p.c.t.Helper()
	state := p.State()
	for _, e := range p.c.Journal() {
		if e.Event == event && state.OwnsName(e.Group) {
			names = append(names, e.Name)
		}
	}
	return names
}

// Extremes returns the lowest availability and highest VM count since the pool first had all its replicas.
func (p *Pool) Extremes() observer.Extremes {
	p.c.t.Helper()
	extremes, err := p.c.Observer.Extremes(p.c.Ctx, p.Name, time.Time{})
	p.c.Must(err)
	return extremes
}
