package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/internal/diff"
	"github.com/capg-pools/capg-pools/internal/revision"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

func onVMAndDisk(labels OmegaMatcher) OmegaMatcher {
	return And(HaveField("Labels", labels), HaveField("DiskLabels", labels))
}

func instanceIDs(pool *harness.Pool) (ids []uint64) {
	for _, vm := range pool.VMs() {
		ids = append(ids, vm.ID)
	}
	return ids
}

func TestLabelChangeReplacesVMsUnlessItIsMadeInPlace(t *testing.T) {
	const size = 20
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", size, harness.WithBudgets("50%", "0"), harness.WithSpec(func(spec *expv1.GCPMachinePoolSpec) {
		spec.AdditionalLabels = infrav1.Labels{"team": "red"}
	}))
	// The pause lets the test see every VM stale at once.
	changeTeam := func(from, to string) {
		pool.Edit(func(spec *expv1.GCPMachinePoolSpec) { spec.AdditionalLabels["team"], spec.Strategy.Paused = to, true })
		c.Eventually(pool.Stale).Should(HaveLen(size))
		c.Expect(pool.State().PoolMachines).To(HaveEach(HaveField("Status.Drift", ConsistOf(expv1.Drift{Field: "additionalLabels.team", Actual: from, Desired: to}))))
		pool.Edit(func(spec *expv1.GCPMachinePoolSpec) { spec.Strategy.Paused = false })
	}

	old := pool.VMNames()
	web := pool.RunWorkload("web", 2, 2)
	changeTeam("red", "green")
	pool.WaitReplaced(old...)
	web.WaitReady(2)
	c.Expect(pool.VMs()).To(HaveEach(onVMAndDisk(HaveKeyWithValue("team", "green"))))
	c.Expect(c.Calls("compute.instances.setLabels")).To(BeEmpty())

	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) {
		spec.Drift.LabelUpdate = expv1.InPlaceLabelUpdate
		spec.Strategy.Canary = &expv1.Canary{Replicas: 1, Soak: "1h"}
	})
	ids := instanceIDs(pool)
	changeTeam("green", "blue")
	pool.WaitSettled()
	c.Expect(instanceIDs(pool)).To(Equal(ids))
	c.Expect(pool.VMs()).To(HaveEach(onVMAndDisk(HaveKeyWithValue("team", "blue"))))
	c.Expect(c.Calls("compute.instances.setLabels")).To(HaveLen(size))
	c.Expect(c.Calls("compute.disks.setLabels")).To(HaveLen(size))
	c.Expect(c.Events()).NotTo(ContainElement(ContainSubstring("CanaryPassed")), "there was no canary")
}

func TestRelabellingKeepsOthersLabelsAndLogsEachChangeOnce(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.WithSpec(func(spec *expv1.GCPMachinePoolSpec) {
		spec.AdditionalLabels = infrav1.Labels{"team": "red"}
		spec.Drift = expv1.DriftPolicy{LabelUpdate: expv1.InPlaceLabelUpdate, IgnoreLabels: []string{"backup-*"}}
	}))
	vm := pool.VMs()[0]
	labels := func() map[string]string { return pool.VMs()[0].Labels }

	// The provider reads the disk between reading the VM's labels and writing them. Another tool writes in that gap.
	c.Must(c.Sim.AddFault(c.Ctx, gcesim.Fault{Method: "compute.disks.get", Hang: gcesim.Duration(time.Minute), Count: 1}))
	c.EditVMLabels(vm, func(labels map[string]string) { labels["team"] = "stray" })
	c.Eventually(c.Calls).WithArguments("compute.disks.get").Should(ContainElement(HaveField("Faulted", true)))
	c.EditVMLabels(vm, func(labels map[string]string) { labels["backup-plan"] = "daily" })
	c.Must(c.Sim.ClearFaults(c.Ctx))
	c.Eventually(labels).Should(And(HaveKeyWithValue("team", "red"), HaveKeyWithValue("backup-plan", "daily")))
	c.Expect(c.Calls("compute.instances.setLabels")).To(HaveExactElements(HaveField("Status", http.StatusPreconditionFailed), HaveField("Status", http.StatusOK)))
	pool.WaitSettled()
	c.Expect(loggedUpdates(c, "VM "+vm.Name)).To(ConsistOf(ContainSubstring("additionalLabels.team")))

	c.Must(c.Sim.AddFault(c.Ctx, gcesim.Fault{Method: "compute.disks.setLabels", Status: http.StatusServiceUnavailable, Count: 2}))
	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) { spec.AdditionalLabels = nil })
	pool.WaitSettled()
	c.Expect(pool.VMs()).To(ConsistOf(And(HaveField("ID", vm.ID), onVMAndDisk(Not(HaveKey("team"))))))
	c.Expect(labels()).To(And(HaveKey("backup-plan"), HaveKey("capg-role"), HaveKey("capg-cluster-"+c.Name)))
	c.Expect(loggedUpdates(c, "VM "+vm.Name)).To(HaveLen(2))
	c.Expect(loggedUpdates(c, "disk "+vm.Zone+"/"+vm.Name)).To(HaveLen(1), "a write that is tried again is one change")
	c.ExpectRest(2 * harness.PollInterval)
}

func TestEmptyingTagsLabelsAndMetadataConverges(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.WithSpec(func(spec *expv1.GCPMachinePoolSpec) {
		spec.AdditionalLabels = infrav1.Labels{"team": "red"}
		spec.AdditionalNetworkTags = []string{"web"}
		spec.AdditionalMetadata = []infrav1.MetadataItem{{Key: "licence", Value: "a-licence-key-to-keep-quiet"}}
	}))
	instances := harness.Google(c, compute.NewInstancesRESTClient)
	instance := func() *computepb.Instance {
		vm := pool.VMs()[0]
		live, err := instances.Get(c.Ctx, &computepb.GetInstanceRequest{Project: c.Project, Zone: vm.Zone, Instance: vm.Name})
		c.Must(err)
		return live
	}
	label, tag := HaveField("Labels", HaveKey("team")), HaveField("Tags.Items", ContainElement("web"))
	metadata := HaveField("Metadata.Items", ContainElement(HaveField("GetKey()", "licence")))
	c.Expect(instance()).To(And(label, tag, metadata))

	old := pool.VMNames()
	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) {
		spec.AdditionalLabels, spec.AdditionalNetworkTags, spec.AdditionalMetadata = nil, nil, nil
	})
	pool.WaitReplaced(old...)

	c.Expect(instance()).NotTo(Or(label, tag, metadata))
	c.Eventually(func() []string { return c.Cloud().Templates }).Should(HaveLen(1))
	c.ExpectRest(2 * harness.PollInterval)
	const fields = "additionalLabels.team, additionalMetadata.licence, additionalNetworkTags"
	c.Expect(c.Events()).To(ContainElement("GCPMachinePool/workers NewRevision: Revision 2 changes " + fields))
	c.Expect(loggedUpdates(c, "pool workers")).To(ConsistOf(ContainSubstring(fields)))
	c.Expect(loggedUpdates(c, "group "+pool.VMs()[0].Group)).To(ConsistOf(ContainSubstring("instanceTemplate")))
}

func TestHistoryIsBoundedAndHoldsNoSecret(t *testing.T) {
	const secret = "a-licence-key-to-keep-quiet"
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.InZones("a"), harness.WithSpec(func(spec *expv1.GCPMachinePoolSpec) {
		spec.RevisionHistoryLimit, spec.Strategy.Paused = new(int32(1)), true
	}))
	c.Eventually(func() int64 { return pool.Get().Status.LastGoodRevision }).Should(BeEquivalentTo(1))

	start := time.Now().Truncate(time.Second)
	for number := int64(2); number <= 5; number++ {
		pool.Edit(func(spec *expv1.GCPMachinePoolSpec) {
			spec.AdditionalMetadata = []infrav1.MetadataItem{{Key: "licence", Value: fmt.Sprint(secret, number)}}
		})
		c.Eventually(func() int64 { return pool.Get().Status.Revision }).Should(Equal(number))
	}

	edited := func(number int64, outcome revision.Outcome) OmegaMatcher {
		return And(HaveField("Number", number), HaveField("Outcome", outcome), HaveField("Time.Time", BeTemporally(">=", start)),
			HaveField("Changes", ConsistOf(diff.Secret("additionalMetadata.licence"))))
	}
	c.Eventually(func() []*revision.Revision {
		history, err := revision.Load(c.Ctx, c.Management, pool.Get())
		c.Must(err)
		return history.Revisions
	}).Should(HaveExactElements(
		And(HaveField("Number", int64(1)), HaveField("Outcome", revision.Good)), edited(4, revision.Superseded), edited(5, revision.Proven),
	), "the last good revision, one earlier one and the spec's")
	c.Eventually(func() []string { return c.Cloud().Templates }).Should(HaveLen(2), "the last good revision's and the spec's")

	machine := pool.State().PoolMachines[0]
	c.Expect(machine.Status.Drift).To(ConsistOf(expv1.Drift{Field: "additionalMetadata.licence", Desired: "changed"}))
	published := fmt.Sprint(harness.Get[corev1.ConfigMap](c, revision.ConfigMapName("workers")).Data, machine.Status, c.Events(), c.ManagerLog())
	c.Expect(strings.Contains(published, secret)).To(BeFalse(), "the metadata value is published")
}
