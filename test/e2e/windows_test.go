package e2e

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

// windowZone is 5:45 ahead of UTC all year, so a schedule that is read in another zone misses even the minute.
const windowZone = "Asia/Kathmandu"

func timeInWindowZone(c *harness.Cluster) time.Time {
	location, err := time.LoadLocation(windowZone)
	c.Must(err)
	return time.Now().In(location)
}

// closedWindows open at 02:00 on three days of the week, the first of them the day after tomorrow.
func closedWindows(c *harness.Cluster) (windows []expv1.Window, opening time.Time) {
	now := timeInWindowZone(c)
	opening = time.Date(now.Year(), now.Month(), now.Day()+2, 2, 0, 0, 0, now.Location())
	day := int(opening.Weekday())
	return []expv1.Window{{Schedule: fmt.Sprintf("0 2 * * %d,%d,%d", day, (day+1)%7, (day+3)%7), Duration: "2h", TimeZone: windowZone}}, opening
}

func TestReplacementWaitsForItsWindow(t *testing.T) {
	c := harness.NewCluster(t)
	windows, opening := closedWindows(c)
	pool := c.NewPool("workers", 2, harness.WithSpec(func(spec *expv1.GCPMachinePoolSpec) { spec.Strategy.Windows = windows }))
	old := pool.VMNames()

	pool.SetImage("node-v2")
	pool.WaitReason(expv1.RollingOutCondition, expv1.OutsideWindowReason, opening.Format(time.RFC3339))
	c.Expect(pool.Stale()).To(ConsistOf(old))
	c.Expect(pool.Get().Status.NextWindow).To(HaveField("Time", BeTemporally("==", opening)))

	pool.Scale(3)
	pool.WaitSteady()
	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v1": 2, "node-v2": 1}))

	opening = timeInWindowZone(c).Add(time.Minute + harness.PollInterval).Truncate(time.Minute)
	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) {
		spec.Strategy.Windows = append(spec.Strategy.Windows, expv1.Window{
			Schedule: fmt.Sprintf("%d %d * * %d", opening.Minute(), opening.Hour(), opening.Weekday()), Duration: "2h", TimeZone: windowZone,
		})
	})
	pool.WaitReplaced(old...)

	c.Expect(pool.Get().Status.NextWindow).To(BeNil())
	created := pool.VMEvents(gcesim.EventCreated)
	c.Expect(created).To(HaveLen(5))
	c.Expect(timeOfCreation(c, created[3])).To(BeTemporally(">=", opening))
	c.Expect(c.Calls("*.deleteInstances")).To(HaveEach(HaveField("Time", BeTemporally(">=", opening))))
}

func TestPausedRolloutStillRepairsAndDeferredVMsStay(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 4, harness.WithKubeadm())
	old := pool.VMNames()
	sick, deferredByNode, deferredByMachine := old[0], old[1], old[2]

	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) { spec.Image, spec.Strategy.Paused = c.Image("node-v2"), true })
	pool.WaitReason(expv1.RollingOutCondition, expv1.RolloutPausedReason, "spec.strategy.paused")
	c.Expect(pool.Stale()).To(ConsistOf(old))

	pool.RenewToken()
	c.Must(c.Management.Create(c.Ctx, &clusterv1.MachineHealthCheck{
		ObjectMeta: metav1.ObjectMeta{Name: "workers"},
		Spec: clusterv1.MachineHealthCheckSpec{
			ClusterName: c.Name,
			Selector:    metav1.LabelSelector{MatchLabels: map[string]string{clusterv1.MachinePoolNameLabel: "workers"}},
			Checks: clusterv1.MachineHealthCheckChecks{UnhealthyNodeConditions: []clusterv1.UnhealthyNodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionFalse, TimeoutSeconds: new(int32(0))},
			}},
		},
	}))
	c.SetNodeCondition(sick, corev1.NodeReady, corev1.ConditionFalse)
	c.Eventually(pool.VMNames).ShouldNot(ContainElement(sick))
	pool.WaitSteady()
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(5))
	c.Expect(pool.Stale()).To(ConsistOf(old[1:]))

	deferNode := func(value string) {
		c.EditNode(deferredByNode, func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, expv1.DeferAnnotation, value) })
	}
	deferNode("true")
	harness.Edit(c, deferredByMachine, func(machine *clusterv1.Machine) {
		metav1.SetMetaDataAnnotation(&machine.ObjectMeta, expv1.DeferAnnotation, "until the batch job ends")
	})
	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) { spec.Strategy.Paused = false })
	pool.WaitReason(expv1.RollingOutCondition, expv1.DeferredReason, expv1.DeferAnnotation)
	pool.WaitSteady()
	c.Expect(pool.Stale()).To(ConsistOf(deferredByNode, deferredByMachine))

	deferNode("false")
	c.Eventually(pool.Stale).Should(ConsistOf(deferredByMachine))
	pool.WaitReason(expv1.RollingOutCondition, expv1.DeferredReason, deferredByMachine)
}

func TestTimeHeldOrBlockedByABudgetFailsNoRevision(t *testing.T) {
	const deadline = 12 * time.Second
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.WithSpec(func(spec *expv1.GCPMachinePoolSpec) {
		spec.Strategy.HealthGates, spec.Strategy.OnFailure = conditionGate(), expv1.RollbackFailurePolicy
	}))
	web := pool.RunWorkload("web", 1, 0)
	old := pool.VMNames()[0]
	outlastDeadline := func(reason string, messageParts ...string) {
		pool.WaitReason(expv1.RollingOutCondition, reason, messageParts...)
		c.Consistently(pool.Condition).WithArguments(expv1.RollingOutCondition).WithTimeout(deadline + 3*time.Second).
			ShouldNot(HaveField("Message", ContainSubstring("failed:")))
	}

	pool.SetImage("node-v2")
	successor := awaitGatedVM(c, pool, 2, "the Node does not have it")
	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) {
		spec.Strategy.Paused, spec.Strategy.ProgressDeadline = true, expv1.Duration(deadline.String())
	})
	outlastDeadline(expv1.RolloutPausedReason)

	windows, _ := closedWindows(c)
	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) { spec.Strategy.Paused, spec.Strategy.Windows = false, windows })
	outlastDeadline(expv1.OutsideWindowReason)

	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) { spec.Strategy.Windows = nil })
	pool.WaitReason(expv1.RollingOutCondition, expv1.WaitingForHealthGateReason, successor)
	c.SetNodeCondition(successor, gateCondition, corev1.ConditionTrue)
	outlastDeadline(expv1.DrainingReason, web.ReadyPods()[0].Name)

	web.SetBudget(1)
	pool.WaitReplaced(old)
	c.Expect(pool.VMNames()).To(ConsistOf(successor))
}
