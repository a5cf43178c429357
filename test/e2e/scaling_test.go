package e2e

import (
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
	"github.com/capg-pools/capg-pools/test/sandbox/observer"
)

func mustKubectl(c *harness.Cluster, args ...string) {
	output, code := c.Kubectl("", args...)
	c.Expect(code).To(BeZero(), output)
}

func kubectlScale(c *harness.Cluster, pool *harness.Pool, replicas int) {
	mustKubectl(c, "scale", "machinepool", pool.Name, "--replicas", strconv.Itoa(replicas))
}

func markForScaleDown(c *harness.Cluster, name string) {
	patchMachineAnnotation(c, name, clusterv1.DeleteMachineAnnotation, `"yes"`)
}

// retirements polls why each of the pool's VMs is going.
func retirements(pool *harness.Pool) func() map[string]expv1.RetireReason {
	return func() map[string]expv1.RetireReason {
		reasons := map[string]expv1.RetireReason{}
		for _, machine := range pool.State().PoolMachines {
			if reason := machine.Spec.Intent.Retiring; reason != "" {
				reasons[machine.Name] = reason
			}
		}
		return reasons
	}
}

func TestScaleDownTakesTheMarkedVMThenStaleOnes(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 4, harness.InZones("a"))
	old := pool.VMNames()
	kubectlScale(c, pool, 5)
	pool.WaitSettled()
	newest := namesExcept(pool.VMNames(), old...)[0]

	markForScaleDown(c, newest)
	c.Consistently(retirements(pool)).WithTimeout(harness.PollInterval).Should(BeEmpty(), "the mark alone removes nothing")
	kubectlScale(c, pool, 4)
	pool.WaitSettled()
	c.Expect(pool.VMNames()).To(Equal(old))

	// The rollout stalls with one VM going, three stale and one current.
	release := hookMachines(c, old...)
	pool.SetImage("node-v2")
	c.Eventually(retirements(pool)).Should(ConsistOf(expv1.RetiredStale))
	current := namesExcept(pool.VMNames(), old...)[0]
	markForScaleDown(c, current)
	kubectlScale(c, pool, 3)
	c.Eventually(pool.VMNames).Should(Equal(old))
	c.Eventually(retirements(pool)).Should(ConsistOf(expv1.RetiredStale))

	kubectlScale(c, pool, 4)
	c.Eventually(func() int32 { return pool.Get().Status.ReadyReplicas }).Should(BeEquivalentTo(4))
	current = namesExcept(pool.VMNames(), old...)[0]
	kubectlScale(c, pool, 2)
	c.Eventually(retirements(pool)).Should(ConsistOf(expv1.RetiredStale, expv1.RetiredScaleDown, expv1.RetiredScaleDown))

	release()
	pool.WaitReplaced(old...)
	c.Expect(pool.VMNames()).To(And(HaveLen(2), ContainElement(current)))
}

func TestScaleDownCountsAVMThatIsStuckDeleting(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 5, harness.InZones("a"), harness.WithBudgets("0", "1"))
	stuck, healthy := pool.VMNames()[0], pool.VMNames()[1:]
	release := hookMachines(c, stuck)
	mustKubectl(c, "delete", "machine", stuck, "--wait=false")
	pool.WaitReason(expv1.ReadyCondition, expv1.ScalingReason, stuck, "hook")

	markForScaleDown(c, stuck)
	kubectlScale(c, pool, 4)
	c.Eventually(func() expv1.Intent { return harness.Get[expv1.GCPMachinePoolMachine](c, stuck).Spec.Intent }).
		Should(Equal(expv1.Intent{Retiring: expv1.RetiredByUser}), "it is no longer owed a successor")
	const deleteInstances = "compute.instanceGroupManagers.deleteInstances"
	c.Must(c.Sim.AddFault(c.Ctx, gcesim.Fault{Method: deleteInstances, After: true, Drop: true, Count: 1}))
	release()
	pool.WaitSettled()

	c.Expect(c.Calls(deleteInstances)).To(And(ContainElement(HaveField("Faulted", true)), HaveEach(HaveField("Instances", ConsistOf(stuck)))))
	c.Expect(pool.VMNames()).To(Equal(healthy))
	c.Expect(pool.Groups()).To(ConsistOf(HaveField("TargetSize", 4)))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(5))
}

func TestZoneChangesMoveVMsWithinTheBudgets(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 4, harness.InZones("a", "b"))
	moveTo := func(zones ...string) {
		pool.EditMachinePool(func(machinePool *clusterv1.MachinePool) {
			machinePool.Spec.FailureDomains = nil
			harness.InZones(zones...)(&harness.PoolObjects{MachinePool: machinePool})
		})
		c.Eventually(func() map[string]int { return zoneCounts(pool.VMs()) }).Should(HaveLen(len(zones)))
		c.Eventually(pool.Get).Should(HaveField("Status.InstanceGroups", HaveLen(len(zones))))
		pool.WaitSettled()
	}

	moveTo("a", "b", "c")
	c.Expect(zoneCounts(pool.VMs())).To(And(ConsistOf(2, 1, 1), HaveKeyWithValue("c", 1)))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(5))

	displaced := zoneCounts(pool.VMs())["a"]
	moveTo("b", "c")
	c.Expect(zoneCounts(pool.VMs())).To(Equal(map[string]int{"b": 2, "c": 2}))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(5 + displaced))
	c.Expect(pool.Groups()).To(HaveLen(2))
	c.Expect(pool.Extremes()).To(Equal(observer.Extremes{LowestAvailable: 4, HighestVMs: 5}))

	// The two oldest VMs may share a zone.
	kubectlScale(c, pool, 2)
	pool.WaitSettled()
	c.Expect(zoneCounts(pool.VMs())).To(Equal(map[string]int{"b": 1, "c": 1}))
}
