package e2e

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

func TestOldVMStaysUntilItsSuccessorPassesReadinessGatesAndMinReadySeconds(t *testing.T) {
	const gate, minReady = "WarmedUp", 15 * time.Second
	c := harness.NewCluster(t)
	pool := c.CreatePool("workers", 1, harness.InZones("a"), func(o *harness.PoolObjects) {
		o.MachinePool.Spec.Template.Spec.ReadinessGates = []clusterv1.MachineReadinessGate{{ConditionType: gate}}
		o.MachinePool.Spec.Template.Spec.MinReadySeconds = new(int32(minReady.Seconds()))
	})
	openGate := func(name string) {
		c.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			machine := harness.Get[clusterv1.Machine](c, name)
			conditions.Set(machine, metav1.Condition{Type: gate, Status: metav1.ConditionTrue, Reason: gate})
			return c.Management.Status().Update(c.Ctx, machine)
		}))
	}
	joined := HaveEach(HaveField("Status.NodeRef.Name", Not(BeEmpty())))
	c.Eventually(pool.State).Should(HaveField("Machines", And(HaveLen(1), joined)))
	old := pool.VMNames()[0]
	openGate(old)
	pool.WaitSettled()

	pool.SetImage("node-v2")
	c.Eventually(pool.State).Should(HaveField("Machines", And(HaveLen(2), joined)))
	fresh := namesExcept(pool.VMNames(), old)[0]
	pool.WaitReason(expv1.RollingOutCondition, expv1.WaitingForVMReason, fresh)
	c.Consistently(retirements(pool)).WithTimeout(minReady + harness.PollInterval).Should(BeEmpty())

	opened := time.Now()
	openGate(fresh)
	pool.WaitReplaced(old)
	// A condition's time is cut to the second.
	c.Expect(c.Calls("*.deleteInstances")).To(ConsistOf(HaveField("Time", BeTemporally(">=", opened.Add(minReady-time.Second)))))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(ConsistOf(old, fresh))
}
