package gcesim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	compute "google.golang.org/api/compute/v1"
)

const requestID = "0b0e6e1c-7a53-4d0e-9c57-3f1f5a1f0a01"

func TestARepeatedRequestIDIsIgnored(t *testing.T) {
	bothWays(t, RequestIDChecksBody, func(r *rig, on bool) {
		r.addPool("node-v1")
		first := must(r.createCall("a").RequestId(requestID).Do())
		r.Expect(first.ClientOperationId).To(Equal(requestID))
		r.Expect(must(r.createCall("a").RequestId(requestID).Do()).Name).To(Equal(first.Name))
		r.Expect(r.outcome(r.createCall("b").RequestId(requestID).Do())).To(Equal(either(on, "400 invalid", "")))
		r.Expect(r.outcome(r.createCall("b").RequestId("pool-b").Do())).To(Equal("400 invalid"))
		r.Expect(r.members()).To(HaveLen(1))
	})
	bothWays(t, FailedRequestIDRetries, func(r *rig, on bool) {
		r.addPool("node-v1")
		r.Expect(r.control.AddFault(r.ctx, Fault{Operation: true, Count: 1})).To(Succeed())
		r.Expect(r.outcome(r.createCall("a").RequestId(requestID).Do())).To(Equal("INTERNAL_ERROR"))
		r.Expect(r.members()).To(BeEmpty())
		r.Expect(r.outcome(r.createCall("a").RequestId(requestID).Do())).To(Equal(either(on, "", "INTERNAL_ERROR")))
	})
}

func TestOperationsExpire(t *testing.T) {
	r := newRig(t, OperationsExpire)
	operation := must(r.InstanceTemplates.Insert(demo, template("t1", "node-v1")).RequestId(requestID).Do())
	r.Eventually(func() string { return refusal(r.GlobalOperations.Get(demo, operation.Name).Do()) }, "30s", "100ms").Should(Equal("404 notFound"))
	r.Expect(r.outcome(r.InstanceTemplates.Insert(demo, template("t1", "node-v1")).RequestId(requestID).Do())).To(Equal("409 alreadyExists"))
}

func TestWhileAnOperationRuns(t *testing.T) {
	for _, on := range []bool{false, true} {
		t.Run(fmt.Sprint("switches=", on), func(t *testing.T) {
			r := newTimedRig(t, Options{OperationTime: time.Hour}, WaitReturnsEarly)
			r.Expect(r.control.SetSwitches(r.ctx, map[Switch]bool{LateEffects: on})).To(Succeed())
			operation := must(r.InstanceTemplates.Insert(demo, template("late", "node-v1")).Do())
			r.Expect(must(r.GlobalOperations.Wait(demo, operation.Name).Do()).Status).To(Equal("RUNNING"))
			r.Expect(r.state().Templates).To(HaveLen(either(on, 0, 1)))

			r.Expect(r.control.SetSwitches(r.ctx, map[Switch]bool{LateEffects: false, BusyResources: on})).To(Succeed())
			must(r.InstanceTemplates.Insert(demo, template("t1", "node-v1")).Do())
			r.Expect(refusal(r.InstanceTemplates.Delete(demo, "t1").Do())).To(Equal(either(on, "400 resourceNotReady", "")))
			r.Expect(refusal(r.InstanceTemplates.Delete(demo, "t1").Do())).To(Equal("400 resourceNotReady"))
			must(r.send(http.MethodPost, "global/networks", `{"name":"n","autoCreateSubnetworks":false}`))
			r.Expect(refusal(r.send(http.MethodPost, "regions/us-central1/routers", `{"name":"r","network":"global/networks/n"}`))).
				To(Equal("400 resourceNotReady"))
		})
	}
}

func TestErrorsTakeEitherRoute(t *testing.T) {
	bothWays(t, ErrorsInOperations, func(r *rig, on bool) {
		r.addPool("node-v1")
		r.Expect(r.outcome(r.InstanceTemplates.Insert(demo, template("t1", "node-v2")).Do())).
			To(Equal(either(on, "RESOURCE_ALREADY_EXISTS", "409 alreadyExists")))
		r.Expect(r.outcome(r.InstanceTemplates.Delete(demo, "t1").Do())).
			To(Equal(either(on, "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", "400 resourceInUseByAnotherResource")))
		r.Expect(r.state().Templates).To(ConsistOf("t1"))
	})
}

func TestFaults(t *testing.T) {
	r := newRig(t)
	r.addPool("node-v1")
	inject := func(fault Fault) {
		r.Expect(r.control.ClearFaults(r.ctx)).To(Succeed())
		r.Expect(r.control.AddFault(r.ctx, fault)).To(Succeed())
	}
	list := func() string { return refusal(r.Instances.List(demo, zoneA).Do()) }

	inject(Fault{Method: "compute.*.list*", Status: 403, Reason: "rateLimitExceeded", Count: 2})
	r.Expect(refusal(r.Zones.Get(demo, zoneA).Do())).To(BeEmpty())
	r.Expect([]string{list(), list(), list()}).To(Equal([]string{"403 rateLimitExceeded", "403 rateLimitExceeded", ""}))

	for fault, want := range map[Fault]string{
		{Status: 500, UserAgent: "capg-pools"}: "", {Status: 500, UserAgent: agent}: "500 backendError",
		{Status: 429, Path: zoneB}: "", {Status: 429, Path: zoneA}: "429 rateLimitExceeded",
	} {
		inject(fault)
		r.Expect(list()).To(Equal(want), "%+v", fault)
	}

	draws := func() (results []string) {
		inject(Fault{Status: 500, Probability: 0.5, Seed: 7})
		for range 20 {
			results = append(results, list())
		}
		return results
	}
	r.Expect(draws()).To(And(Equal(draws()), ContainElements("", "500 backendError")))

	for name, fault := range map[string]Fault{"a": {Status: 503}, "b": {Status: 503, After: true}, "c": {Drop: true}, "d": {Drop: true, After: true}} {
		inject(fault)
		r.Expect(r.create(name)).Error().To(HaveOccurred())
	}
	r.Expect(r.state().VMs).To(ConsistOf(HaveField("Name", "b"), HaveField("Name", "d")))
	r.Expect(must(r.control.Journal(r.ctx, 0))).To(ContainElement(
		And(HaveField("Instances", ConsistOf("b")), HaveField("Status", 503), HaveField("Applied", true), HaveField("Faulted", true))))

	inject(Fault{Hang: Duration(time.Hour)})
	hung := make(chan string, 1)
	go func() { hung <- refusal(r.create("e")) }()
	r.Eventually(func() []VM { return r.state().VMs }).Should(HaveLen(3))
	impatient, cancel := context.WithTimeout(r.ctx, 50*time.Millisecond)
	defer cancel()
	r.Expect(r.Zones.Get(demo, zoneA).Context(impatient).Do()).Error().To(MatchError(context.DeadlineExceeded))
	r.Expect(hung).NotTo(Receive())
	inject(Fault{Method: "*.delete", Slow: Duration(time.Hour)})
	r.Eventually(hung).Should(Receive(BeEmpty()))

	must(r.InstanceGroupManagers.Delete(demo, zoneA, "pool").Do())
	r.Expect(r.state().Groups).To(ConsistOf(HaveField("Deleting", true)))
	r.Expect(r.outcome(r.create("f"))).To(Equal("400 resourceNotReady"))
}

// Whatever is asked, in whatever order and with whatever switches, the journal accounts for every VM and all can be deleted.
func TestRandomHistoriesLeaveNothing(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			r := newTimedRig(t, Options{BootTime: 3 * time.Millisecond, DeleteTime: 3 * time.Millisecond, OperationTime: time.Millisecond})
			r.addPool("family/node")
			dice := rand.New(rand.NewPCG(seed, 0))
			for _, name := range Switches() {
				r.Expect(r.control.SetSwitches(r.ctx, map[Switch]bool{name: dice.IntN(2) == 0})).To(Succeed())
			}
			for range 300 {
				r.Expect(r.randomStep(dice)).To(Or(BeEmpty(), HavePrefix("40"), ContainSubstring("404 Not Found")))
			}
			r.Eventually(r.deleteEverything).Should(BeEmpty())
			alive := map[string]bool{}
			for _, entry := range must(r.control.Journal(r.ctx, 0)) {
				if entry.Kind == KindVM {
					r.Expect(alive[entry.Name]).To(Equal(entry.Event != EventCreated), "%+v", entry)
					alive[entry.Name] = entry.Event != EventDeleted
				}
			}
			r.Expect(alive).To(HaveEach(BeFalse()))
		})
	}
}

func (r *rig) randomStep(dice *rand.Rand) string {
	const pool = "zones/us-central1-a/instanceGroupManagers/pool"
	vm, templateName := fmt.Sprint("vm-", dice.IntN(5)), fmt.Sprint("t", dice.IntN(3))
	listed, pointing := `{"instances":["`+urlOf(vm)+`"]}`, `"instanceTemplate":"global/instanceTemplates/`+templateName+`"`
	steps := []func() (*compute.Operation, error){
		func() (*compute.Operation, error) { return r.create(vm) },
		func() (*compute.Operation, error) { return r.Instances.Insert(demo, zoneA, instance(vm)).Do() },
		func() (*compute.Operation, error) {
			return r.InstanceTemplates.Insert(demo, template(templateName, "node-v2")).Do()
		},
		func() (*compute.Operation, error) { return nil, r.control.Preempt(r.ctx, zoneA, vm) },
		func() (*compute.Operation, error) { return nil, r.control.SetCapacity(r.ctx, zoneA, dice.IntN(4)-1) },
	}
	writes := [][3]string{
		{http.MethodPost, pool + "/deleteInstances", listed}, {http.MethodPost, pool + "/abandonInstances", listed},
		{http.MethodPost, pool + "/recreateInstances", listed}, {http.MethodPost, fmt.Sprint(pool, "/resize?size=", dice.IntN(5))},
		{http.MethodPatch, pool, "{" + pointing + "}"}, {http.MethodDelete, "global/instanceTemplates/" + templateName},
		{http.MethodDelete, urlOf(vm)}, {http.MethodPost, urlOf(vm) + "/stop"}, {http.MethodPost, urlOf(vm) + "/start"},
		{http.MethodPost, "zones/us-central1-a/instanceGroupManagers", `{"name":"pool","targetSize":1,` + pointing + "}"},
		{http.MethodDelete, either(dice.IntN(4) == 0, pool, urlOf(vm))},
	}
	pick := dice.IntN(len(steps) + len(writes))
	if pick < len(steps) {
		return refusal(steps[pick]())
	}
	write := writes[pick-len(steps)]
	return refusal(r.send(write[0], write[1], write[2]))
}

// deleteEverything asks for the deletion of all that is left, and says what that is and why it stays.
func (r *rig) deleteEverything() []string {
	state := r.state()
	var left []string
	for _, at := range state.Resources {
		if !strings.Contains(at, "/disks/") {
			at += " " + refusal(r.send(http.MethodDelete, at, ""))
		}
		left = append(left, at)
	}
	for _, vm := range state.VMs {
		left = append(left, vm.Name)
	}
	return left
}
