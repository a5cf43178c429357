package e2e

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

// poolInBlockedRollout returns a pool of two old VMs and a new one, with a drain that a disruption budget blocks.
// Deleting its groups will be slow.
func poolInBlockedRollout(c *harness.Cluster) (*harness.Pool, *harness.App) {
	pool := c.NewPool("workers", 2, harness.WithKubeadm(), harness.InZones("a", "b"))
	web := pool.RunWorkload("web", 2, 0)
	pool.SetImage("node-v2")
	pool.WaitReason(expv1.RollingOutCondition, expv1.DrainingReason, "disruption budget")
	c.Must(c.Sim.AddFault(c.Ctx, gcesim.Fault{Method: "compute.instanceGroupManagers.delete", Slow: gcesim.Duration(2 * harness.PollInterval)}))
	return pool, web
}

func expectPoolToLeaveNothing(c *harness.Cluster, pool *harness.Pool, vmsEverMade int) {
	pool.WaitGone()
	c.Expect(c.Cloud().Resources).To(BeEmpty())
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(vmsEverMade))
	c.Eventually(func() ([]corev1.ConfigMap, error) {
		var histories corev1.ConfigMapList
		err := c.Management.List(c.Ctx, &histories, client.HasLabels{expv1.PoolLabel})
		return histories.Items, err
	}).Should(BeEmpty(), "revision histories")
}

func TestPoolDeletedInMidRolloutDrainsAndLeavesNothing(t *testing.T) {
	c := harness.NewCluster(t)
	pool, web := poolInBlockedRollout(c)
	busy := web.ReadyPods()

	pool.Delete()
	pool.WaitReason(clusterv1.DeletingCondition, expv1.DrainingReason, busy[0].Name, busy[1].Name)
	c.Expect(pool.VMNames()).To(ContainElements(busy[0].Spec.NodeName, busy[1].Spec.NodeName))

	web.SetBudget(2)
	pool.WaitReason(clusterv1.DeletingCondition, expv1.DeletingGroupsReason)
	expectPoolToLeaveNothing(c, pool, 3)
	c.Expect(podsLostWithVMs(c)).To(BeEmpty())
	c.Eventually(pool.Nodes).Should(BeEmpty())
}

func TestClusterDeletionNeedsNoKubeconfigToRemoveAPool(t *testing.T) {
	c := harness.NewCluster(t)
	pool, _ := poolInBlockedRollout(c)
	cluster := harness.Get[clusterv1.Cluster](c, c.Name)

	c.Must(c.Management.Delete(c.Ctx, harness.Get[corev1.Secret](c, secret.Name(c.Name, secret.Kubeconfig))))
	c.CutWorkload()
	c.Must(c.Management.Delete(c.Ctx, cluster))

	expectPoolToLeaveNothing(c, pool, 3)
	c.Eventually(func() error { return c.Management.Get(c.Ctx, client.ObjectKeyFromObject(cluster), cluster) }).Should(Satisfy(apierrors.IsNotFound))
}

func TestPoolDeletionWaitsForTheDrainTimeoutWhileUnreachable(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.InZones("a"))
	vm := pool.VMNames()[0]
	podRunningOn(c, pool.RunWorkload("web", 1, 1), vm)

	c.CutWorkload()
	pool.Delete()
	pool.WaitReason(clusterv1.DeletingCondition, expv1.WorkloadUnreachableReason, vm, "drain timeout")
	c.Consistently(pool.VMEvents).WithArguments(gcesim.EventDeleting).Should(BeEmpty())

	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) { spec.NodeDrainTimeout = "5s" })
	expectPoolToLeaveNothing(c, pool, 1)
}

// In the foreground, the garbage collector deletes each GCPMachinePoolMachine at once, and Cluster API skips the drain.
func TestForegroundDeletionOfAPoolStillDrains(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 2, harness.InZones("a"))
	web := pool.RunWorkload("web", 2, 0)
	busy := web.ReadyPods()

	c.Must(c.Management.Delete(c.Ctx, harness.Get[clusterv1.MachinePool](c, pool.Name), client.PropagationPolicy(metav1.DeletePropagationForeground)))
	pool.WaitReason(clusterv1.DeletingCondition, expv1.DrainingReason, busy[0].Name, busy[1].Name)
	c.Consistently(pool.VMEvents).WithArguments(gcesim.EventDeleting).Should(BeEmpty())

	web.SetBudget(2)
	expectPoolToLeaveNothing(c, pool, 2)
	c.Expect(podsLostWithVMs(c)).To(BeEmpty())
}
