package e2e

import (
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/internal/revision"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

func TestMistypedZoneIsReportedAndThenForgotten(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.InZones("a"))
	zones := pool.State().MachinePool.Spec.FailureDomains

	pool.EditMachinePool(func(mp *clusterv1.MachinePool) {
		mp.Spec.FailureDomains = append(mp.Spec.FailureDomains, gcesim.Region+"-z")
	})
	pool.WaitReason(expv1.ReadyCondition, expv1.InvalidSpecReason, gcesim.Region+"-z", "failureDomains")

	pool.EditMachinePool(func(mp *clusterv1.MachinePool) { mp.Spec.FailureDomains, mp.Spec.Replicas = zones, new(int32(0)) })
	pool.WaitSettled()
	c.Expect(pool.VMs()).To(BeEmpty())
}

func TestPointingAMachinePoolAtAnotherPoolCostsNoNode(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.InZones("a"))
	vms := pool.VMNames()
	node := c.Node(vms[0])
	other := &expv1.GCPMachinePool{ObjectMeta: metav1.ObjectMeta{Name: "other"}, Spec: expv1.GCPMachinePoolSpec{VMSpec: pool.Get().Spec.VMSpec}}
	c.Must(c.Management.Create(c.Ctx, other))
	pointAt := func(name string) {
		pool.EditMachinePool(func(mp *clusterv1.MachinePool) { mp.Spec.Template.Spec.InfrastructureRef.Name = name })
	}

	pointAt(other.Name)
	pool.WaitReason(expv1.ReadyCondition, expv1.ForeignInstancesReason, vms[0], "infrastructureRef")
	c.Consistently(func() []gcesim.VM { return c.Cloud().VMs }).Should(HaveLen(1))

	pointAt(pool.Name)
	c.Must(c.Management.Delete(c.Ctx, other))
	pool.WaitSettled()
	c.Expect(c.Node(vms[0]).UID).To(Equal(node.UID))
}

func TestPausedMachinePoolHoldsARollout(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.InZones("a"))
	old := pool.VMNames()

	pool.EditMachinePool(func(mp *clusterv1.MachinePool) {
		metav1.SetMetaDataAnnotation(&mp.ObjectMeta, clusterv1.PausedAnnotation, "")
	})
	pool.WaitReason(expv1.ReadyCondition, expv1.ReadyReason)
	pool.SetImage("node-v2")
	pool.WaitReason(expv1.RollingOutCondition, expv1.RolloutPausedReason, clusterv1.PausedAnnotation)
	c.Consistently(pool.VMNames).Should(Equal(old))

	pool.EditMachinePool(func(mp *clusterv1.MachinePool) { delete(mp.Annotations, clusterv1.PausedAnnotation) })
	pool.WaitReplaced(old...)
}

func TestDeletingTheHistoryDoesNotReleaseAFailedRevision(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.InZones("a"))
	old := pool.VMNames()
	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) {
		spec.Image, spec.Strategy.ProgressDeadline = c.Image("node-v2"), "15s"
		spec.Strategy.HealthGates = []expv1.HealthGate{{DaemonSet: &expv1.DaemonSetGate{Namespace: c.Namespace, Name: "missing"}}}
	})
	pool.WaitReason(expv1.RollingOutCondition, expv1.HaltedReason)

	history := harness.Get[corev1.ConfigMap](c, revision.ConfigMapName(pool.Name))
	c.Must(c.Management.Delete(c.Ctx, history))
	pool.WaitReason(expv1.RollingOutCondition, expv1.HaltedReason, "Revision 2", history.Name)
	c.Consistently(pool.VMNames).Should(ContainElements(old))
}

func TestTemplateThatTheGroupRefusesCostsNoVMAndLetsThePoolGrow(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.InZones("a"), harness.WithBudgets("0", "1"))
	old := pool.VMNames()
	c.Must(c.Sim.AddFault(c.Ctx, gcesim.Fault{Method: "*.setInstanceTemplate", Status: http.StatusForbidden}))

	pool.SetImage("node-v2")
	pool.Scale(2)
	pool.WaitReason(expv1.RollingOutCondition, expv1.PermissionDeniedReason, "changing group")
	pool.WaitSteady()
	c.Expect(pool.VMNames()).To(ContainElements(old))
	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v1": 2}))
}

func TestWaitingForAHookDoesNotUseUpTheDrainTimeout(t *testing.T) {
	const timeout = 15 * time.Second
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.InZones("a"), harness.WithSpec(func(spec *expv1.GCPMachinePoolSpec) {
		spec.NodeDrainTimeout = expv1.Duration(timeout.String())
	}))
	pool.RunWorkload("web", 1, 0)
	vm := pool.VMNames()[0]
	hook := clusterv1.PreDrainDeleteHookAnnotationPrefix + "/test"
	harness.Edit(c, vm, func(m *clusterv1.Machine) { metav1.SetMetaDataAnnotation(&m.ObjectMeta, hook, "") })

	// With its object deleted first, the drain is the provider's and not Cluster API's.
	c.Must(c.Management.Delete(c.Ctx, harness.Get[expv1.GCPMachinePoolMachine](c, vm)))
	c.Consistently(c.Calls).WithArguments("*.deleteInstances").WithTimeout(timeout).Should(BeEmpty())
	released := time.Now()
	harness.Edit(c, vm, func(m *clusterv1.Machine) { delete(m.Annotations, hook) })

	pool.WaitReplaced(vm)
	c.Expect(c.Calls("*.deleteInstances")).To(ConsistOf(HaveField("Time", BeTemporally(">=", released.Add(timeout-time.Second)))))
}
