package e2e

import (
	"bytes"
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
	"github.com/capg-pools/capg-pools/test/sandbox"
)

func TestPoolPastALimitIsRefusedAndLeftAsItWas(t *testing.T) {
	c := harness.NewCluster(t, harness.WithCluster(func(o sandbox.ClusterObjects) {
		o.GCPCluster.Spec.AdditionalLabels = infrav1.Labels{"team": "red"}
	}))
	// If a limit on size fails to hold, the sandbox is spared thousands of Nodes.
	c.Must(c.Sim.SetQuota(c.Ctx, gcesim.Quota{Instances: new(1)}))
	pool := c.NewPool("workers", 1, harness.InZones("a"))
	vms := pool.VMNames()

	labelled := pool.Get()
	labelled.Spec.AdditionalLabels = infrav1.Labels{}
	for i := range 62 {
		labelled.Spec.AdditionalLabels["label-"+strconv.Itoa(i)] = "x"
	}
	labelled.ResourceVersion = ""
	c.Expect(c.Management.Patch(c.Ctx, labelled, client.Merge)).To(MatchError(ContainSubstring("there are 63 labels; Compute takes 64")))

	pool.Scale(2001)
	pool.WaitReason(expv1.ReadyCondition, expv1.InvalidSpecReason, "spec.replicas is 2001, and the limit is 2000")
	pool.EditMachinePool(func(machinePool *clusterv1.MachinePool) {
		machinePool.Spec.Replicas, machinePool.Spec.FailureDomains = new(int32(5001)), nil
	})
	pool.WaitReason(expv1.ReadyCondition, expv1.InvalidSpecReason, "spec.replicas is 5001, and the limit is 5000")
	pool.Scale(1)
	pool.WaitSettled()

	harness.Edit(c, c.BootstrapSecret(), func(secret *corev1.Secret) { secret.Data["value"] = bytes.Repeat([]byte("#\n"), 128<<10+1) })
	pool.WaitReason(expv1.ReadyCondition, expv1.InvalidSpecReason, "the bootstrap data has 262146 bytes, over Compute's limit of 262144")

	c.Expect(pool.VMNames()).To(Equal(vms))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(Equal(vms))
	c.Expect(c.Calls("compute.instanceTemplates.insert")).To(HaveLen(1))
}
