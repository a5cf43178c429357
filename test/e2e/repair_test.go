package e2e

import (
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/collections"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

const kernelDeadlock corev1.NodeConditionType = "KernelDeadlock"

// checkMachineHealth fails at once any Machine whose Node is not Ready or has a deadlocked kernel.
func checkMachineHealth(c *harness.Cluster, pool *harness.Pool) {
	c.Must(c.Management.Create(c.Ctx, &clusterv1.MachineHealthCheck{
		ObjectMeta: metav1.ObjectMeta{Name: pool.Name},
		Spec: clusterv1.MachineHealthCheckSpec{
			ClusterName: c.Name,
			Selector:    metav1.LabelSelector{MatchLabels: map[string]string{clusterv1.MachinePoolNameLabel: pool.Name}},
			Checks: clusterv1.MachineHealthCheckChecks{UnhealthyNodeConditions: []clusterv1.UnhealthyNodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionFalse, TimeoutSeconds: new(int32(0))},
				{Type: kernelDeadlock, Status: corev1.ConditionTrue, TimeoutSeconds: new(int32(0))},
			}},
		},
	}))
}

func TestMachineHealthCheckFailureIsRepairedSurgeFirst(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 2)
	web := pool.RunWorkload("web", 2, 1)
	sick, healthy := pool.VMs()[0], pool.VMs()[1]

	c.SetNodeCondition(sick.Name, kernelDeadlock, corev1.ConditionTrue)
	checkMachineHealth(c, pool)
	pool.WaitReplaced(sick.Name)

	c.Expect(pool.VMs()).To(ConsistOf(HaveField("Name", healthy.Name), HaveField("Zone", sick.Zone)))
	successor := namesExcept(pool.VMNames(), healthy.Name)[0]
	journal := c.Journal()
	when := func(name, event string) int {
		return slices.IndexFunc(journal, func(e gcesim.Entry) bool { return e.Name == name && e.Event == event })
	}
	c.Expect(when(successor, gcesim.EventRunning)).To(BeNumerically("<", when(sick.Name, gcesim.EventDeleting)), "a Node that may still serve goes last")
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(3))
	web.WaitReady(2)
}

func TestVMThatNeverJoinsIsReplacedWithBackOff(t *testing.T) {
	const deadline = 8 * time.Second
	c := harness.NewCluster(t)
	pool := c.CreatePool("workers", 1, harness.InZones("a"), harness.WithSpec(func(spec *expv1.GCPMachinePoolSpec) {
		spec.Image, spec.Strategy.ProgressDeadline = c.Image("node-silent"), expv1.Duration(deadline.String())
	}))
	created := func() []string { return pool.VMEvents(gcesim.EventCreated) }

	c.Eventually(created).Should(HaveLen(2))
	first, second := created()[0], created()[1]
	pool.WaitReason(expv1.ReadyCondition, expv1.VMUnavailableReason, second, "no Node", "is replaced at")
	c.Consistently(created).WithTimeout(harness.PollInterval).Should(HaveLen(2))
	c.Eventually(pool.VMNames).ShouldNot(ContainElement(first))

	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) {
		spec.Image, spec.Strategy.ProgressDeadline = c.Image("node-v1"), ""
	})
	pool.WaitReplaced(second)
	c.Expect(created()).To(HaveLen(3))
}

func TestRepairStopsInAZoneOutageAndWhileBlind(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 4, harness.InZones("a", "b", "c"))
	old := pool.VMNames()
	var sick []string
	for _, vm := range pool.VMs() {
		if vm.Zone == gcesim.Region+"-a" {
			sick = append(sick, vm.Name)
			c.SetNodeCondition(vm.Name, corev1.NodeReady, corev1.ConditionFalse)
		}
	}
	c.Expect(sick).To(HaveLen(2))
	// One sick VM alone would be repaired.
	c.Eventually(pool.Get).Should(HaveField("Status.ReadyReplicas", int32(2)))
	checkMachineHealth(c, pool)
	for _, name := range sick {
		c.Eventually(func() bool { return collections.IsUnhealthyAndOwnerRemediated(harness.Get[clusterv1.Machine](c, name)) }).Should(BeTrue())
	}
	expectNoRepair := func(reason string) {
		pool.WaitReason(expv1.ReadyCondition, reason)
		c.Consistently(retirements(pool)).WithTimeout(harness.PollInterval).Should(BeEmpty())
		c.Expect(pool.VMNames()).To(Equal(old))
	}
	expectNoRepair(expv1.RepairStoppedReason)

	c.CutWorkload()
	expectNoRepair(expv1.WorkloadUnreachableReason)
	c.Expect(pool.Get().Status.ReadyReplicas).To(BeEquivalentTo(2), "unknown is not unhealthy")
	c.RestoreWorkload()
	pool.WaitReason(expv1.ReadyCondition, expv1.RepairStoppedReason)

	release := hookMachines(c, namesExcept(old, sick...)...)
	pool.SetImage("node-v2")
	c.Eventually(pool.VMEvents).WithArguments(gcesim.EventDeleted).Should(ConsistOf(sick))
	release()
}

func TestPreemptedVMRejoinsAndIsJudgedAfresh(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 3, harness.InZones("a"), harness.WithKubeadm(), harness.WithSpec(func(spec *expv1.GCPMachinePoolSpec) {
		spec.ProvisioningModel = infrav1.ProvisioningModelSpot
	}))
	c.Eventually(func() []clusterv1.Machine { return pool.State().Machines }).Should(HaveEach(HaveField("Status.NodeRef.Name", Not(BeEmpty()))))
	c.Expect(pool.State().PoolMachines).To(HaveEach(HaveField("Status.Interruptible", true)))
	c.Eventually(pool.Nodes).Should(HaveEach(HaveField("Labels", HaveKey(clusterv1.InterruptibleLabel))))
	old := pool.VMs()
	preempt := func(before gcesim.VM) (after gcesim.VM) {
		boot := c.Node(before.Name).Status.NodeInfo.BootID
		c.Must(c.Sim.Preempt(c.Ctx, before.Zone, before.Name))
		c.Eventually(c.Node).WithArguments(before.Name).ShouldNot(HaveField("Status.NodeInfo.BootID", boot), "it joins again")
		vms := pool.VMs()
		return vms[slices.IndexFunc(vms, func(vm gcesim.VM) bool { return vm.Name == before.Name })]
	}

	pool.RenewToken()
	c.Expect(preempt(old[0]).Template).To(Equal(pool.Groups()[0].Template))
	pool.WaitSettled()

	// The rollout stalls on its first VM, and leaves the other two stale and tainted.
	release := hookMachines(c, pool.VMNames()...)
	pool.SetImage("node-v2")
	c.Eventually(retirements(pool)).Should(HaveLen(1))
	going := retirements(pool)()
	tainted := HaveField("Spec.Taints", ContainElement(HaveField("Key", expv1.StaleTaint)))
	for i, before := range slices.DeleteFunc(old, func(vm gcesim.VM) bool { return going[vm.Name] != "" }) {
		c.Eventually(c.Node).WithArguments(before.Name).Should(tainted)
		changesID := i == 1
		c.Must(c.Sim.SetSwitches(c.Ctx, map[gcesim.Switch]bool{gcesim.RepairChangesID: changesID}))

		after := preempt(before)
		c.Expect(after.ID != before.ID).To(Equal(changesID))
		c.Eventually(func() *expv1.GCPMachinePoolMachine { return harness.Get[expv1.GCPMachinePoolMachine](c, before.Name) }).Should(And(
			HaveField("Status.LatestModelApplied", HaveValue(BeTrue())), HaveField("Spec.InstanceID", strconv.FormatUint(after.ID, 10))))
		c.Eventually(c.Node).WithArguments(before.Name).Should(And(Not(tainted), HaveField("Spec.Unschedulable", false)))
	}
	release()
	pool.WaitSettled()
	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v2": 3}))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(4))
}

func TestEveryWayToDeleteAMachineDrainsAndRefills(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 3)
	web := pool.RunWorkload("web", 3, 0)
	old := pool.VMNames()

	mustKubectl(c, "delete", "machine", old[0], "--wait=false")
	// Cluster API skips the drain of these two.
	mustKubectl(c, "delete", "machine", old[1], "--wait=false", "--cascade=foreground")
	mustKubectl(c, "delete", "gcpmachinepoolmachine", old[2], "--wait=false")
	c.Eventually(func() []string { return cordonedNodesOf(pool) }).Should(ContainElements(old))
	c.Consistently(pool.VMEvents).WithArguments(gcesim.EventDeleting).Should(BeEmpty())
	c.Expect(web.ReadyPods()).To(HaveLen(3))
	for _, pod := range web.ReadyPods() {
		pool.WaitReason(expv1.ReadyCondition, expv1.ScalingReason, pod.Name)
	}

	web.SetBudget(3)
	pool.WaitReplaced(old...)
	c.Expect(podsLostWithVMs(c)).To(BeEmpty())
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(6))
	c.Eventually(pool.Nodes).Should(HaveLen(3))
	web.WaitReady(3)
}
