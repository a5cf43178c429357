package e2e

import (
	"testing"

	. "github.com/onsi/gomega"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

// One move carries both pools, because a second management cluster is expensive.
func TestMoveKeepsASettledPoolAndABlockedRollout(t *testing.T) {
	c := harness.NewCluster(t)
	fromFamily := harness.WithSpec(func(spec *expv1.GCPMachinePoolSpec) {
		spec.Image, spec.ImageFamily = "", "node"
		spec.NodeTemplate.Labels = map[string]string{"example.com/team": "red"}
	})
	settled := c.CreatePool("settled", 1, fromFamily, harness.WithKubeadm())
	rolling := c.NewPool("rolling", 2, fromFamily)
	settled.WaitSettled()
	kept, old := settled.VMNames(), rolling.VMNames()

	web := rolling.RunWorkload("web", 2, 0)
	c.Must(c.Sim.PublishImage(c.Ctx, gcesim.Image{Name: "node-v4", Family: "node"}))
	rolling.Edit(func(spec *expv1.GCPMachinePoolSpec) { spec.InstanceType = "n2-standard-4" })
	rolling.WaitReason(expv1.RollingOutCondition, expv1.DrainingReason, "web")
	midway, revision := rolling.VMNames(), rolling.Get().Status.Revision
	c.Expect(midway).To(HaveLen(3))

	c.Move(c.StartManagement())

	settled.WaitSettled()
	rolling.WaitReason(expv1.RollingOutCondition, expv1.DrainingReason, "web")
	c.Expect(rolling.VMNames()).To(Equal(midway))
	c.Expect(rolling.Get().Status.Revision).To(Equal(revision))

	web.SetBudget(1)
	settled.Edit(func(spec *expv1.GCPMachinePoolSpec) { spec.NodeTemplate = expv1.NodeTemplate{} })
	rolling.WaitReplaced(old...)

	c.Expect(rolling.VMs()).To(HaveEach(And(HaveField("Image", "node-v3"), HaveField("MachineType", "n2-standard-4"))))
	c.Expect(rolling.VMEvents(gcesim.EventCreated)).To(HaveLen(4))
	c.Expect(rolling.VMEvents(gcesim.EventDeleted)).To(ConsistOf(old))
	c.Expect(settled.VMEvents(gcesim.EventCreated)).To(Equal(kept))
	c.Expect(settled.VMNames()).To(Equal(kept))
	c.Expect(c.Node(kept[0]).Labels).NotTo(HaveKey("example.com/team"), "the target must know which Node labels are the pool's")
}
