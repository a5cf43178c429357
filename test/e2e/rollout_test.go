package e2e

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
	"github.com/capg-pools/capg-pools/test/sandbox"
	"github.com/capg-pools/capg-pools/test/sandbox/observer"
)

func TestNewVMThatIsNeverReadyCostsNoOldOne(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 3)
	old := pool.VMNames()

	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) {
		spec.Image, spec.NodeDrainTimeout, spec.Strategy.ProgressDeadline = c.Image("node-broken"), "1s", "20s"
	})
	c.Eventually(pool.VMNames).Should(HaveLen(4))
	broken := namesExcept(pool.VMNames(), old...)[0]
	pool.WaitReason(expv1.RollingOutCondition, expv1.HaltedReason, broken, "missed the progress deadline")
	c.Consistently(func() []string { return slices.Concat(cordonedNodesOf(pool), machinesBeingDeleted(pool)) }).Should(BeEmpty())
	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v1": 3, "node-broken": 1}))
	c.Expect(softTaintedNodesOf(pool)).To(BeEmpty(), "a halted rollout must not steer pods away from the only Nodes that work")

	pool.SetImage("node-v1")
	pool.WaitReplaced(broken)
	c.Expect(pool.VMNames()).To(Equal(old))
	c.Expect(pool.VMEvents(gcesim.EventDeleted)).To(ConsistOf(broken))
	c.Expect(pool.Extremes()).To(Equal(observer.Extremes{LowestAvailable: 3, HighestVMs: 4}))
}

// refuseFirstStatus makes the API server refuse the first status of each of the test's GCPMachinePoolMachines.
func refuseFirstStatus(t *testing.T, c *harness.Cluster) (allow func()) {
	meta := metav1.ObjectMeta{Name: c.Namespace}
	policy := &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: c.Namespace}},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Update},
				Rule: admissionv1.Rule{
					APIGroups: []string{expv1.GroupVersion.Group}, APIVersions: []string{"*"}, Resources: []string{"gcpmachinepoolmachines/status"},
				},
			}}},
		},
		Validations: []admissionv1.Validation{{Expression: "has(oldObject.status)", Message: "the first status is held back"}},
	}}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: policy.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}
	c.Must(sandbox.CreateAll(c.Ctx, c.Management, policy, binding))
	allow = func() {
		c.Must(client.IgnoreNotFound(c.Management.Delete(c.Ctx, binding)))
		c.Must(client.IgnoreNotFound(c.Management.Delete(c.Ctx, policy)))
	}
	t.Cleanup(allow)

	// A policy takes a moment to come into force.
	probe := &expv1.GCPMachinePoolMachine{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
	c.Must(c.Management.Create(c.Ctx, probe))
	c.Eventually(func() error {
		updated := probe.DeepCopy()
		updated.Status.Ready = true
		return c.Management.Status().Update(c.Ctx, updated, client.DryRunAll)
	}).Should(MatchError(ContainSubstring("held back")))
	c.Must(c.Management.Delete(c.Ctx, probe))
	return allow
}

func TestNewVMWithoutAStatusIsNotTakenForStale(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 2)
	old := pool.VMNames()
	allow := refuseFirstStatus(t, c)

	pool.SetImage("node-v2")
	c.Eventually(pool.Nodes).Should(HaveLen(3))
	fresh := namesExcept(pool.VMNames(), old...)[0]
	pool.WaitReason(expv1.ReadyCondition, expv1.KubernetesErrorReason, fresh, "held back")
	c.Consistently(pool.VMNames).Should(ConsistOf(append(old, fresh)))
	c.Expect(harness.Get[expv1.GCPMachinePoolMachine](c, fresh).Status.LatestModelApplied).To(BeNil())
	c.Expect(pool.Stale()).To(Equal(old))

	allow()
	pool.WaitReplaced(old...)
	c.Expect(pool.VMNames()).To(ContainElement(fresh))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(4))
}

func TestRolloutWithoutSurgeNeedsNoSpareQuota(t *testing.T) {
	c := harness.NewCluster(t)
	c.Must(c.Sim.SetQuota(c.Ctx, gcesim.Quota{Instances: new(2)}))
	pool := c.NewPool("workers", 2, harness.WithBudgets("0", "1"))
	web := pool.RunWorkload("web", 2, 1)
	old, start := pool.VMNames(), len(c.Journal())
	// A VM that lingers still uses its quota.
	c.Must(c.Sim.AddFault(c.Ctx, gcesim.Fault{Method: "*.deleteInstances", Slow: gcesim.Duration(harness.PollInterval), Count: 1}))

	pool.SetImage("node-v2")
	pool.WaitReplaced(old...)

	var steps []string
	for _, e := range c.Journal()[start:] {
		c.Expect(e.Error).NotTo(MatchRegexp("(?i)quota"))
		c.Expect(e.Pods).To(BeEmpty(), "pods on %s at its deletion", e.Name)
		if e.Event == gcesim.EventCreated || e.Event == gcesim.EventDeleted {
			steps = append(steps, e.Event)
		}
	}
	c.Expect(steps).To(HaveExactElements(gcesim.EventDeleted, gcesim.EventCreated, gcesim.EventDeleted, gcesim.EventCreated))
	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v2": 2}))
	c.Expect(pool.Extremes()).To(Equal(observer.Extremes{LowestAvailable: 1, HighestVMs: 2}))
	web.WaitReady(2)
}

func TestRevertKeepsTheRemainingVMsAndLiftsTheirTaint(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 6)
	old, zones := pool.VMNames(), zoneCounts(pool.VMs())
	hookMachines(c, old...)

	pool.SetImage("node-v2")
	first := awaitMachineDeletions(c, pool, 1)
	c.Eventually(softTaintedNodesOf).WithArguments(pool).Should(ConsistOf(old))
	unhookMachines(c, first...)
	second := awaitMachineDeletions(c, pool, 1, first...)
	kept, fresh := namesExcept(old, first[0], second[0]), namesExcept(pool.VMNames(), old...)
	c.Expect(fresh).To(HaveLen(2))

	pool.SetImage("node-v1")
	c.Eventually(pool.Stale).Should(Equal(fresh))
	c.Eventually(func() []string { return namesExcept(softTaintedNodesOf(pool), second...) }).Should(ConsistOf(fresh))
	unhookMachines(c, append(second, kept...)...)
	pool.WaitReplaced(fresh...)

	c.Expect(pool.VMNames()).To(ContainElements(kept))
	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v1": 6}))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(6 + 2 + 2))
	c.Expect(zoneCounts(pool.VMs())).To(Equal(zones))
	c.Expect(softTaintedNodesOf(pool)).To(BeEmpty())
	c.Expect(pool.Extremes()).To(Equal(observer.Extremes{LowestAvailable: 6, HighestVMs: 7}))
}

func TestSecondEditConvergesWithinPercentageBudgets(t *testing.T) {
	c := harness.NewCluster(t)
	// 30% of 4 is a surge of 2, and 1 unavailable.
	pool := c.NewPool("workers", 4, harness.WithBudgets("30%", "30%"))
	old := pool.VMNames()
	hookMachines(c, old...)

	pool.SetImage("node-v2")
	awaitMachineDeletions(c, pool, 3)
	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v1": 4, "node-v2": 2}))
	all := pool.VMNames()

	pool.SetImage("node-v3")
	c.Eventually(pool.Stale).Should(Equal(all))
	unhookMachines(c, old...)
	pool.WaitReplaced(all...)

	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v3": 4}))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(4+2+4), "no further VM is made from the abandoned image")
	c.Expect(pool.Extremes()).To(Equal(observer.Extremes{LowestAvailable: 3, HighestVMs: 6}))
}

func TestOnDeleteReplacesOnlyWhatTheUserDeletes(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 2, replacedOnDelete)
	old := pool.VMNames()

	pool.SetImage("node-v2")
	pool.WaitReason(expv1.RollingOutCondition, expv1.OnDeleteReason)
	c.Eventually(pool.Stale).Should(Equal(old))
	c.Consistently(pool.VMNames).Should(Equal(old))
	c.Expect(softTaintedNodesOf(pool)).To(BeEmpty())

	c.Must(c.Management.Delete(c.Ctx, harness.Get[clusterv1.Machine](c, old[0])))
	c.Eventually(pool.VMNames).ShouldNot(ContainElement(old[0]))
	pool.WaitSteady()
	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v1": 1, "node-v2": 1}))
	c.Expect(pool.Stale()).To(Equal(old[1:]))

	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) { spec.Strategy.Type = expv1.RollingUpdateStrategy })
	pool.WaitReplaced(old...)
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(4))
}

func TestGoodImageMendsAPoolWhoseNodesAreAllBroken(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.CreatePool("workers", 3, harness.WithSpec(func(spec *expv1.GCPMachinePoolSpec) { spec.Image = c.Image("node-broken") }))
	pool.Wait(func(s *sandbox.PoolState) error {
		if joined := slices.DeleteFunc(s.Machines, func(m clusterv1.Machine) bool { return !m.Status.NodeRef.IsDefined() }); len(joined) != 3 {
			return fmt.Errorf("%d Machines have a Node", len(joined))
		}
		return nil
	})
	old := pool.VMNames()
	pool.WaitReason(expv1.ReadyCondition, expv1.VMUnavailableReason, old[0], "its Node is not Ready")

	pool.SetImage("node-v1")
	pool.WaitReplaced(old...)

	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v1": 3}))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(6))
}
