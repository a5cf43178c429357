package gcesim

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	compute "google.golang.org/api/compute/v1"
)

// bothWays runs a test with a switch off and on.
func bothWays(t *testing.T, name Switch, test func(r *rig, on bool)) {
	for _, on := range []bool{false, true} {
		t.Run(fmt.Sprint(name, "=", on), func(t *testing.T) {
			r := newRig(t)
			r.Expect(r.control.SetSwitches(r.ctx, map[Switch]bool{name: on})).To(Succeed())
			test(r, on)
		})
	}
}

func either[T any](on bool, ifOn, ifOff T) T {
	if on {
		return ifOn
	}
	return ifOff
}

func TestCreatingByName(t *testing.T) {
	bothWays(t, PartialCreate, func(r *rig, on bool) {
		r.addPool("node-v1")
		r.do(r.create("a"))
		r.Expect(r.outcome(r.create("a", "b"))).To(Equal("MEMBER_ALREADY_EXISTS"))
		r.Expect(r.pool().TargetSize).To(BeEquivalentTo(either(on, 2, 1)))
		r.Expect(r.outcome(r.create("Upper"))).To(Equal("400 invalid"))
		r.Expect(r.outcome(r.create())).To(Equal("400 invalid"))
	})
	bothWays(t, DuplicateIsResourceExists, func(r *rig, on bool) {
		r.addPool("node-v1")
		r.do(r.create("a"))
		r.Expect(r.outcome(r.create("a"))).To(Equal(either(on, "RESOURCE_ALREADY_EXISTS", "MEMBER_ALREADY_EXISTS")))
	})
	bothWays(t, NamesArePerInstanceConfigs, func(r *rig, on bool) {
		r.addPool("node-v1")
		r.do(r.create("a"))
		r.Expect(must(r.InstanceGroupManagers.ListPerInstanceConfigs(demo, zoneA, "pool").Do()).Items).To(HaveLen(either(on, 1, 0)))
	})
	bothWays(t, GoogleAddsLabels, func(r *rig, on bool) {
		r.addPool("node-v1")
		r.do(r.create("a"))
		r.Expect(r.state().VMs[0].Labels).To(HaveLen(either(on, 2, 1)))
	})
}

func TestDeletingByName(t *testing.T) {
	bothWays(t, NamesOnlyForQueued, func(r *rig, on bool) {
		r.addPool("node-v1")
		r.do(r.create("a"))
		r.Expect(r.outcome(r.deleteMembers(false, "a"))).To(Equal(either(on, "400 invalid", "")))
	})
	bothWays(t, DeletingKeepsVersion, func(r *rig, on bool) {
		r.addPool("node-v1")
		r.do(r.create("a", "b"))
		for _, entries := range [][]string{{urlOf("a"), urlOf("ghost")}, {urlOf("a"), "b"}, {"zones/" + zoneB + "/instances/a"}} {
			r.Expect(r.outcome(r.deleteMembers(false, entries...))).To(Equal("400 invalid"))
		}
		r.Expect(r.pool().TargetSize).To(BeEquivalentTo(2))

		r.Expect(r.control.AddFault(r.ctx, Fault{Slow: Duration(time.Hour), Count: 1})).To(Succeed())
		must(r.deleteMembers(false, urlOf("a")))
		r.Expect(r.members()[0].CurrentAction).To(Equal("DELETING"))
		r.Expect(r.members()[0].Version != nil).To(Equal(on))
		r.Expect(r.outcome(r.deleteMembers(false, urlOf("a")))).To(Equal("400 invalid"))
		r.Expect(r.await(must(r.deleteMembers(true, urlOf("a"), urlOf("b"), urlOf("ghost")))).Warnings).To(HaveLen(2))
		r.Expect(r.pool().TargetSize).To(BeZero())
		r.Eventually(r.members).Should(HaveLen(1))
	})
}

func TestStockoutsAndQuotaHoldMembersInCreating(t *testing.T) {
	bothWays(t, RetryUsesNewTemplate, func(r *rig, on bool) {
		r.addPool("node-v1")
		r.Expect(r.control.SetCapacity(r.ctx, zoneA, 1)).To(Succeed())
		r.do(r.create("a", "b"))
		stuck := r.members()[1]
		r.Expect(stuck).To(And(HaveField("CurrentAction", "CREATING"), HaveField("Id", BeZero()), HaveField("InstanceStatus", "")))
		r.Expect(stuck.LastAttempt.Errors.Errors[0].Code).To(Equal("ZONE_RESOURCE_POOL_EXHAUSTED"))
		r.Expect(refusal(r.Instances.Get(demo, zoneA, "b").Do())).To(Equal("404 notFound"))

		r.useTemplate("t2", "node-v2")
		r.Expect(r.control.SetQuota(r.ctx, Quota{Instances: new(1), Templates: new(2)})).To(Succeed())
		r.Expect(r.control.SetCapacity(r.ctx, zoneA, Unlimited)).To(Succeed())
		r.Eventually(func() string { return r.state().VMs[1].Error }).Should(Equal("QUOTA_EXCEEDED"))
		r.Expect(must(r.InstanceGroupManagers.ListErrors(demo, zoneA, "pool").Do()).Items).To(HaveLen(2))
		r.Expect(r.outcome(r.InstanceTemplates.Insert(demo, template("t3", "node-v1")).Do())).To(Equal("403 quotaExceeded"))

		r.do(r.deleteMembers(false, urlOf("a")))
		r.settle()
		r.Expect(r.state().VMs).To(ConsistOf(And(HaveField("Image", either(on, "node-v2", "node-v1")), HaveField("Error", ""))))
	})
	bothWays(t, PendingMembersHaveID, func(r *rig, on bool) {
		r.addPool("node-v1")
		r.Expect(r.control.SetCapacity(r.ctx, zoneA, 0)).To(Succeed())
		r.do(r.create("a"))
		r.Expect(r.members()[0].Id != 0).To(Equal(on))
	})
	bothWays(t, QueuedMembersHaveNoURL, func(r *rig, on bool) {
		r.addPool("node-v1")
		r.Expect(r.control.SetCapacity(r.ctx, zoneA, 0)).To(Succeed())
		r.do(r.create("a", "b"))
		r.Expect(r.members()[0].Instance == "").To(Equal(on))
		r.Expect(r.outcome(r.deleteMembers(false, urlOf("a")))).To(Equal(either(on, "400 invalid", "")))
		r.do(r.deleteMembers(false, "b"))
		r.Eventually(func() []string { return r.events("b") }).Should(Equal([]string{"created", "deleting", "deleted"}))
	})
}

// preemptAndAwait returns the VM before and after its repair.
func (r *rig) preemptAndAwait() (before, after VM) {
	r.settle()
	before = r.state().VMs[0]
	r.Expect(r.control.Preempt(r.ctx, zoneA, before.Name)).To(Succeed())
	r.settle()
	return before, r.state().VMs[0]
}

func TestRepairs(t *testing.T) {
	bothWays(t, RepairChangesID, func(r *rig, on bool) {
		r.addPool("node-v1")
		r.do(r.create("a"))
		r.settle()
		disk := must(r.Disks.Get(demo, zoneA, "a").Do())
		r.useTemplate("t2", "node-v2")
		r.do(r.InstanceTemplates.Delete(demo, "t1").Do())
		r.Expect(r.pool().Status.VersionTarget.IsReached).To(BeFalse())

		before, after := r.preemptAndAwait()
		r.Expect([]string{before.Image, after.Image}).To(Equal([]string{"node-v1", "node-v2"}))
		r.Expect(after.ID != before.ID).To(Equal(on))
		r.Expect(must(r.Disks.Get(demo, zoneA, "a").Do()).Id).NotTo(Equal(disk.Id))
		r.Expect(r.events("a")).To(Equal([]string{"created", "running", "stopped", "repaired", "running"}))
		r.Expect(must(r.ZoneOperations.List(demo, zoneA).Filter(`operationType eq compute\.instances\..*`).Do()).Items).To(HaveLen(2))
	})
	bothWays(t, RepairKeepsImage, func(r *rig, on bool) {
		r.addPool("family/node")
		r.do(r.create("a"))
		r.Expect(r.control.PublishImage(r.ctx, Image{Name: "node-v4", Family: "node", KubeletVersion: "v1.35.0"})).To(Succeed())
		_, after := r.preemptAndAwait()
		r.Expect(after.KubeletVersion).To(Equal(either(on, "v1.34.3", "v1.35.0")))
	})
	bothWays(t, RepairKeepsGroupConfig, func(r *rig, on bool) {
		r.addPool("node-v1")
		r.do(r.create("a"))
		r.do(r.send(http.MethodPatch, "zones/us-central1-a/instanceGroupManagers/pool", `{"allInstancesConfig":{"properties":{"labels":{"team":"blue"}}}}`))
		_, after := r.preemptAndAwait()
		r.Expect(after.Labels["team"]).To(Equal(either(on, "red", "blue")))
		r.Expect(r.pool().Status.AllInstancesConfig.Effective).To(Equal(!on))
	})
}

func TestADeletedMemberComesBackAndAnAbandonedOneDoesNot(t *testing.T) {
	r := newRig(t)
	r.addPool("node-v1")
	r.do(r.send(http.MethodPatch, "zones/us-central1-a/instanceGroupManagers/pool", `{"instanceLifecyclePolicy":{"forceUpdateOnRepair":"NO"}}`))
	r.do(r.create("a"))
	r.useTemplate("t2", "node-v2")
	r.settle()
	r.do(r.Instances.Delete(demo, zoneA, "a").Do())
	r.settle()
	r.Expect(r.state().VMs).To(ConsistOf(HaveField("Image", "node-v1")))

	r.do(r.send(http.MethodPost, "zones/us-central1-a/instanceGroupManagers/pool/recreateInstances", `{"instances":["`+urlOf("a")+`"]}`))
	r.settle()
	r.Expect(r.state().VMs).To(ConsistOf(HaveField("Image", "node-v2")))

	r.do(r.send(http.MethodPost, "zones/us-central1-a/instanceGroupManagers/pool/abandonInstances", `{"instances":["`+urlOf("a")+`"]}`))
	r.Expect(r.pool().TargetSize).To(BeZero())
	r.do(r.Instances.Stop(demo, zoneA, "a").Do())
	r.Expect(r.state().VMs).To(ConsistOf(And(HaveField("Status", "TERMINATED"), HaveField("Group", ""))))
	r.do(r.Instances.Start(demo, zoneA, "a").Do())
	r.Expect(r.state().VMs[0].Status).To(Equal("RUNNING"))
	r.do(r.Instances.Delete(demo, zoneA, "a").Do())
	r.Expect(r.state().VMs).To(BeEmpty())
}

func TestPatchingAGroup(t *testing.T) {
	bothWays(t, SizeChangesFingerprint, func(r *rig, on bool) {
		r.addPool("node-v1")
		patch := func(body string) string {
			return r.outcome(r.send(http.MethodPatch, "zones/us-central1-a/instanceGroupManagers/pool", body))
		}
		old := r.pool().Fingerprint
		r.do(r.InstanceGroupManagers.Resize(demo, zoneA, "pool", 3).Do())
		r.Expect(r.members()).To(And(HaveLen(3), HaveEach(HaveField("Name", MatchRegexp(`^pool-\w{4}$`)))))
		r.Expect(patch(`{"description":"x","fingerprint":"` + old + `"}`)).To(Equal(either(on, "412 conditionNotMet", "")))
		r.Expect(patch(`{"targetSize":1}`)).To(BeEmpty())
		r.Expect(patch(`{"fingerprint":"` + old + `"}`)).To(Equal("412 conditionNotMet"))
		r.Eventually(r.members).Should(HaveLen(1))

		r.do(r.send(http.MethodPost, "global/networks", `{"name":"other","autoCreateSubnetworks":true}`))
		elsewhere, spot := template("elsewhere", "node-v1"), template("spot", "node-v1")
		elsewhere.Properties.NetworkInterfaces[0].Network = "global/networks/other"
		spot.Properties.Scheduling = &compute.Scheduling{ProvisioningModel: "SPOT", InstanceTerminationAction: "DELETE"}
		for _, each := range []*compute.InstanceTemplate{elsewhere, spot, template("t2", "node-v1"), template("t3", "node-v1")} {
			r.do(r.InstanceTemplates.Insert(demo, each).Do())
		}
		for body, want := range map[string]string{
			`{"instanceTemplate":"global/instanceTemplates/elsewhere"}`: "400 invalid",
			`{"instanceTemplate":"global/instanceTemplates/spot"}`:      "400 invalid",
			`{"instanceTemplate":"global/instanceTemplates/ghost"}`:     "404 notFound",
			`{"targetSize":2001}`:                   "400 invalid",
			`{"updatePolicy":{"type":"PROACTIVE"}}`: "501 notImplemented",
			`{"instanceTemplate":"global/instanceTemplates/t2","versions":[{"instanceTemplate":"global/instanceTemplates/t3"}]}`: "400 invalid",
		} {
			r.Expect(patch(body)).To(Equal(want), body)
		}
		r.Expect(patch(`{"versions":[{"instanceTemplate":"global/instanceTemplates/t3"}]}`)).To(BeEmpty())
		r.Expect(r.pool().InstanceTemplate).To(Equal(link("projects/demo/global/instanceTemplates/t3")))
	})
}

func TestAnActiveAutoscalerForbidsCreatingByName(t *testing.T) {
	bothWays(t, AutoscalerBlocksResize, func(r *rig, on bool) {
		r.addPool("node-v1")
		r.do(r.Autoscalers.Insert(demo, zoneA, &compute.Autoscaler{
			Name: "auto", Target: r.pool().SelfLink, AutoscalingPolicy: &compute.AutoscalingPolicy{MaxNumReplicas: 5},
		}).Do())
		r.Expect(r.pool().Status.Autoscaler).To(HaveSuffix("/autoscalers/auto"))
		r.Expect(r.outcome(r.create("a"))).To(Equal("412 conditionNotMet"))
		r.Expect(r.outcome(r.InstanceGroupManagers.Resize(demo, zoneA, "pool", 1).Do())).To(Equal(either(on, "412 conditionNotMet", "")))
		r.Expect(r.outcome(r.InstanceGroupManagers.Delete(demo, zoneA, "pool").Do())).To(Equal("400 resourceInUseByAnotherResource"))

		r.do(r.Autoscalers.Patch(demo, zoneA, &compute.Autoscaler{AutoscalingPolicy: &compute.AutoscalingPolicy{Mode: "OFF"}}).Autoscaler("auto").Do())
		r.do(r.create("a"))
		r.do(r.Autoscalers.Delete(demo, zoneA, "auto").Do())
		r.Expect(r.pool().Status.Autoscaler).To(BeEmpty())
	})
}

func TestTheClusterAutoscalersReads(t *testing.T) {
	r := newRig(t)
	r.addPool("node-v1")
	r.do(r.create("pool-abcd"))
	r.Expect(must(r.Regions.Get(demo, Region).Do()).Zones).To(HaveLen(3))
	r.Expect(must(r.Zones.List(demo).Do()).Items).To(HaveEach(HaveField("AvailableCpuPlatforms", ContainElement("AMD Milan"))))
	r.Expect(must(r.InstanceGroups.List(demo, zoneA).Filter("name eq ^po.+").Do()).Items).To(ConsistOf(HaveField("Size", int64(1))))
	r.Expect(must(r.InstanceGroupManagers.List(demo, zoneA).Do()).Items).To(HaveLen(1))
	r.Expect(must(r.InstanceGroupManagers.Get(demo, zoneA, "pool").Fields("listManagedInstancesResults").Do()).ListManagedInstancesResults).NotTo(BeEmpty())
	r.Expect(r.members()).To(ConsistOf(HaveField("Version.InstanceTemplate", HaveSuffix("/global/instanceTemplates/t1"))))
	r.Expect(must(r.Instances.List(demo, zoneA).Filter("name eq pool-.*").Do()).Items).To(ConsistOf(HaveField("Metadata.Items", ContainElement(
		And(HaveField("Key", "created-by"), HaveField("Value", HaveValue(HaveSuffix("/zones/"+zoneA+"/instanceGroupManagers/pool"))))))))
	r.Expect(must(r.InstanceTemplates.Get(demo, "t1").Do()).Properties.MachineType).To(Equal("e2-medium"))
	r.Expect(must(r.MachineTypes.List(demo, zoneA).Do()).Items).To(ContainElement(HaveField("Name", "e2-medium")))
	r.Expect(must(r.MachineTypes.Get(demo, zoneA, "g2-standard-24").Do()).Accelerators[0].GuestAcceleratorCount).To(BeEquivalentTo(2))
	r.Expect(must(r.MachineTypes.Get(demo, zoneA, "n2-custom-6-12288").Do()).MemoryMb).To(BeEquivalentTo(12288))
	r.Expect(must(r.DiskTypes.AggregatedList(demo).Do()).Items["zones/"+zoneA].DiskTypes).To(ContainElement(HaveField("Name", "pd-ssd")))
	r.Expect(must(r.Reservations.AggregatedList(demo).Do()).Items).To(HaveEach(HaveField("Warning.Code", "NO_RESULTS_ON_PAGE")))
}

func TestTheClusterAutoscalersWrites(t *testing.T) {
	r := newRig(t)
	r.addPool("node-v1")
	wait := func(operation *compute.Operation, err error) {
		r.Expect(err).NotTo(HaveOccurred())
		r.Expect(r.ZoneOperations.Wait(demo, zoneA, operation.Name).Do()).To(And(HaveField("Status", "DONE"), HaveField("Error", BeNil())))
	}
	wait(r.create("pool-abcd", "pool-efgh"))
	wait(r.deleteMembers(true, "https://www.googleapis.com/compute/v1/projects/"+demo+"/zones/"+zoneA+"/instances/pool-abcd"))
	r.Expect(r.pool().TargetSize).To(BeEquivalentTo(1))
	wait(r.InstanceGroupManagers.Resize(demo, zoneA, "pool", 0).Do())
	r.Expect(r.pool().TargetSize).To(BeZero())
}

// BenchmarkListing1200VMs is the read that a settled pool repeats.
func BenchmarkListing1200VMs(b *testing.B) {
	server := must(Start(Options{BootTime: time.Millisecond, OperationTime: time.Millisecond}))
	defer server.Close()
	r := &rig{WithT: NewWithT(b), ctx: b.Context(), server: server, http: server.HTTPClient()}
	r.connect()
	r.addPool("node-v1")
	r.do(r.InstanceGroupManagers.Resize(demo, zoneA, "pool", 1200).Do())
	r.settle()
	for b.Loop() {
		r.Expect(r.Instances.List(demo, zoneA).Fields("items(name,id,labels,status,metadata),nextPageToken").
			Pages(r.ctx, func(*compute.InstanceList) error { return nil })).To(Succeed())
	}
}
