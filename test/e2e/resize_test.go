package e2e

import (
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

func expectProviderIDsPublished(c *harness.Cluster, pool *harness.Pool) {
	var ids []string
	for _, vm := range pool.VMs() {
		ids = append(ids, vm.ProviderID())
	}
	c.Eventually(pool.State).Should(HaveField("MachinePool.Spec.ProviderIDList", ConsistOf(ids)))
}

func TestPoolStaysEvenOverZonesFromZeroAndBack(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 0)
	c.Expect(pool.Groups()).To(HaveLen(3))

	for _, step := range []struct {
		replicas int32
		perZone  []int
	}{{2, []int{1, 1}}, {5, []int{2, 2, 1}}, {3, []int{1, 1, 1}}, {0, nil}} {
		pool.Scale(step.replicas)
		pool.WaitSettled()
		c.Expect(zoneCounts(pool.VMs())).To(ConsistOf(step.perZone), "VMs in each zone at %d replicas", step.replicas)
		expectProviderIDsPublished(c, pool)
	}

	c.Eventually(pool.Nodes).Should(BeEmpty())
	c.Expect(pool.Groups()).To(HaveEach(HaveField("TargetSize", 0)))
	c.Expect(pool.Get().Status.Ready).To(BeTrue())
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(5))
	c.Expect(c.Calls("*.resize")).To(BeEmpty())
}

func TestScaleDownFollowsTheDeletePolicy(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.InZones("a"))
	// The two VMs in the middle are made together, so only the oldest and the newest are certain.
	for _, replicas := range []int32{3, 4} {
		pool.Scale(replicas)
		pool.WaitSettled()
	}
	byAge := pool.VMEvents(gcesim.EventCreated)
	shrink := func(policy expv1.DeletePolicy, replicas int32) []string {
		pool.Edit(func(spec *expv1.GCPMachinePoolSpec) { spec.Strategy.RollingUpdate.DeletePolicy = policy })
		pool.WaitSettled()
		pool.Scale(replicas)
		pool.WaitSettled()
		return pool.VMNames()
	}

	c.Expect(shrink(expv1.NewestDeletePolicy, 3)).To(ConsistOf(byAge[:3]))
	c.Expect(shrink(expv1.OldestDeletePolicy, 2)).To(ConsistOf(byAge[1:3]))
	c.Expect(shrink(expv1.RandomDeletePolicy, 1)).To(ConsistOf(BeElementOf(byAge[1:3])))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(Equal(byAge))
}

func TestVMThatNeverJoinsDoesNotHoldUpTheRest(t *testing.T) {
	c := harness.NewCluster(t)
	// OnDelete lets one VM of an image that never joins stay among good ones.
	pool := c.CreatePool("workers", 1, replacedOnDelete, harness.WithSpec(func(spec *expv1.GCPMachinePoolSpec) { spec.Image = c.Image("node-silent") }))
	c.Eventually(pool.VMEvents).WithArguments(gcesim.EventRunning).Should(HaveLen(1))
	silent := pool.VMNames()[0]
	pool.SetImage("node-v1")
	c.Eventually(pool.Stale).Should(ConsistOf(silent))

	for _, replicas := range []int32{10, 12} {
		pool.Scale(replicas)
		c.Eventually(pool.Get).Should(HaveField("Status.ReadyReplicas", replicas-1))
		expectProviderIDsPublished(c, pool)
	}

	// Core lifts this taint only from the Nodes of a pool that it holds to be provisioned.
	c.Expect(pool.Nodes()).To(SatisfyAll(HaveLen(11), HaveEach(HaveField("Spec.Taints", Not(ContainElement(clusterv1.NodeUninitializedTaint))))))
	pool.RunWorkload("web", 11, 1)
	state := pool.State()
	c.Expect(state.MachinePool.Status.Initialization.InfrastructureProvisioned).To(HaveValue(BeTrue()))
	c.Expect(state.GCPMachinePool.Status.Ready).To(BeTrue())
	c.Expect(pool.VMNames()).To(ContainElement(silent))
	pool.WaitReason(expv1.ReadyCondition, expv1.VMUnavailableReason, silent, "it has no Node")
}
