package e2e

import (
	"slices"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

const preDrainHook = clusterv1.PreDrainDeleteHookAnnotationPrefix + "/test"

// patchMachineAnnotation takes the value as JSON, so null removes it. The Machine may have gone.
func patchMachineAnnotation(c *harness.Cluster, name, key, value string) {
	patch := client.RawPatch(client.Merge.Type(), []byte(`{"metadata":{"annotations":{"`+key+`":`+value+`}}}`))
	c.Must(client.IgnoreNotFound(c.Management.Patch(c.Ctx, &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: name}}, patch)))
}

// hookMachines stops the removal of VMs just before their drain, which freezes a rollout at a known point.
func hookMachines(c *harness.Cluster, names ...string) (release func()) {
	for _, name := range names {
		patchMachineAnnotation(c, name, preDrainHook, `"test"`)
	}
	return func() { unhookMachines(c, names...) }
}

func unhookMachines(c *harness.Cluster, names ...string) {
	for _, name := range names {
		patchMachineAnnotation(c, name, preDrainHook, "null")
	}
}

func machinesBeingDeleted(pool *harness.Pool) (names []string) {
	for _, machine := range pool.State().Machines {
		if !machine.DeletionTimestamp.IsZero() {
			names = append(names, machine.Name)
		}
	}
	return names
}

// awaitMachineDeletions waits until exactly count Machines are being deleted, none of them in except, and names them.
func awaitMachineDeletions(c *harness.Cluster, pool *harness.Pool, count int, except ...string) (names []string) {
	c.Eventually(func() []string {
		names = namesExcept(machinesBeingDeleted(pool), except...)
		return names
	}).Should(HaveLen(count), "Machines being deleted")
	return names
}

func namesExcept(names []string, except ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(except, name) })
}

func nodesWhere(pool *harness.Pool, matches func(corev1.Node) bool) (names []string) {
	for _, node := range pool.Nodes() {
		if matches(node) {
			names = append(names, node.Name)
		}
	}
	return names
}

func cordonedNodesOf(pool *harness.Pool) []string {
	return nodesWhere(pool, func(node corev1.Node) bool { return node.Spec.Unschedulable })
}

func softTaintedNodesOf(pool *harness.Pool) []string {
	return nodesWhere(pool, func(node corev1.Node) bool {
		return slices.Contains(node.Spec.Taints, corev1.Taint{Key: expv1.StaleTaint, Effect: corev1.TaintEffectPreferNoSchedule})
	})
}

// zoneCounts counts VMs by the last letter of their zone.
func zoneCounts(vms []gcesim.VM) map[string]int {
	counts := map[string]int{}
	for _, vm := range vms {
		counts[vm.Zone[len(vm.Zone)-1:]]++
	}
	return counts
}

// awaitDrift waits until a VM is stale for exactly these causes.
func awaitDrift(c *harness.Cluster, name string, drift ...expv1.Drift) {
	c.Eventually(func() expv1.GCPMachinePoolMachineStatus {
		return harness.Get[expv1.GCPMachinePoolMachine](c, name).Status
	}).Should(SatisfyAll(HaveField("LatestModelApplied", HaveValue(BeFalse())), HaveField("Drift", ConsistOf(drift))), "status of %s", name)
}

func replacedOnDelete(o *harness.PoolObjects) {
	o.GCPMachinePool.Spec.Strategy.Type = expv1.OnDeleteStrategy
}
