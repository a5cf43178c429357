package observer

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/gcesim"
	"github.com/capg-pools/capg-pools/test/sandbox"
)

const (
	manager  = "capg-pools"
	outsider = "someone"
)

// script writes a history by hand. It starts with a settled pool of the VMs a, b and c.
type script struct {
	*history
	now         time.Time
	machinePool *clusterv1.MachinePool
	pool        *expv1.GCPMachinePool
}

func newScript() *script {
	s := &script{history: newHistory(5 * time.Second), now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
	s.start = s.now
	s.machinePool, s.pool = sandbox.Pool{Cluster: sandbox.Demo, Name: "workers"}.Objects(3)
	s.record(s.tick(), sandbox.Demo.Secret("bootstrap", []byte("token: abcdef.0123456789abcdef")), false)
	s.settle()
	s.call(manager, "compute.instanceGroupManagers.insert", "group")
	s.add("a", "b", "c")
	s.wait(10 * time.Second)
	return s
}

func (s *script) wait(d time.Duration) { s.now = s.now.Add(d) }

func (s *script) tick() time.Time {
	s.wait(time.Millisecond)
	return s.now
}

func (s *script) save() {
	s.record(s.tick(), s.machinePool, false)
	s.record(s.tick(), s.pool, false)
}

func (s *script) settle() {
	s.pool.Status.Conditions = []metav1.Condition{{Type: expv1.ReadyCondition, Status: "True"}, {Type: expv1.UpToDateCondition, Status: "True"}}
	s.save()
}

func (s *script) say(message string) {
	s.pool.Status.Conditions = []metav1.Condition{{Type: expv1.RollingOutCondition, Status: "True", Message: message}}
	s.save()
}

func (s *script) scale(replicas int32) {
	s.machinePool.Spec.Replicas = &replicas
	s.save()
}

func (s *script) changeImage() {
	s.pool.Spec.Image += "-next"
	s.say("replacing a, b and c")
	for _, name := range []string{"a", "b", "c"} {
		s.poolMachine(name, false)
	}
}

func (s *script) external() {
	s.machinePool.Annotations = map[string]string{clusterv1.ReplicasManagedByAnnotation: "autoscaler"}
	s.save()
}

func vmMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{clusterv1.MachinePoolNameLabel: "workers"}}
}

func (s *script) poolMachine(name string, latest bool) {
	s.record(s.tick(), &expv1.GCPMachinePoolMachine{ObjectMeta: vmMeta(name), Status: expv1.GCPMachinePoolMachineStatus{LatestModelApplied: &latest}}, false)
}

func (s *script) node(name string, ready corev1.ConditionStatus) {
	s.record(s.tick(), &corev1.Node{ObjectMeta: vmMeta(name), Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}}}, false)
}

func (s *script) health(name string, status metav1.ConditionStatus) {
	s.node(name, corev1.ConditionStatus(status))
	s.record(s.tick(), &clusterv1.Machine{ObjectMeta: vmMeta(name), Status: clusterv1.MachineStatus{
		Conditions: []metav1.Condition{{Type: clusterv1.MachineAvailableCondition, Status: status}},
	}}, false)
}

func (s *script) event(by, event, name string, pods ...string) {
	s.journal = append(s.journal, gcesim.Entry{Time: s.tick(), Kind: gcesim.KindVM, Event: event, Name: name, Group: "group", UserAgent: by, Pods: pods})
}

func (s *script) call(by, method, resource string) {
	s.journal = append(s.journal, gcesim.Entry{Time: s.tick(), Kind: gcesim.KindRequest, Method: method, Resource: resource, UserAgent: by, Write: true, Applied: true})
}

func (s *script) write(by, verb, resource, name string) {
	s.writes = append(s.writes, Write{Time: s.tick(), Verb: verb, Resource: resource, Name: name, ByManager: isManager(by)})
}

func (s *script) create(name string) {
	s.poolMachine(name, true)
	s.event(manager, gcesim.EventCreated, name)
}

func (s *script) add(names ...string) {
	for _, name := range names {
		s.create(name)
		s.event("", gcesim.EventRunning, name)
		s.health(name, metav1.ConditionTrue)
	}
}

func (s *script) take(by, name string) {
	s.write(by, "delete", "machines", name)
	meta := vmMeta(name)
	meta.DeletionTimestamp = &metav1.Time{Time: s.now}
	s.record(s.tick(), &clusterv1.Machine{ObjectMeta: meta}, false)
}

func (s *script) finish(name string, pods ...string) {
	s.wait(2 * time.Second)
	s.event(manager, gcesim.EventDeleting, name, pods...)
	s.event(manager, gcesim.EventDeleted, name)
	s.record(s.tick(), &clusterv1.Machine{ObjectMeta: vmMeta(name)}, true)
	s.record(s.tick(), &expv1.GCPMachinePoolMachine{ObjectMeta: vmMeta(name)}, true)
}

func (s *script) replace(old, successor string, pods ...string) {
	s.add(successor)
	s.take(manager, old)
	s.finish(old, pods...)
}

func (s *script) excludeFromDrain(by, name string) {
	meta := vmMeta(name)
	meta.Annotations = map[string]string{clusterv1.ExcludeNodeDrainingAnnotation: ""}
	fields := &metav1.FieldsV1{}
	fields.SetRawString(`{"f:metadata":{"f:annotations":{"f:` + clusterv1.ExcludeNodeDrainingAnnotation + `":{}}}}`)
	meta.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: by, FieldsV1: fields}}
	s.record(s.tick(), &clusterv1.Machine{ObjectMeta: meta}, false)
}

func (s *script) list(names ...string) {
	s.pool.Spec.ProviderIDList = nil
	for _, name := range names {
		s.pool.Spec.ProviderIDList = append(s.pool.Spec.ProviderIDList, "gce://demo/us-central1-a/"+name)
	}
	s.save()
}

func (s *script) review() *review {
	s.end = s.now.Add(5 * time.Second)
	return s.history.review()
}

func TestEachPromiseIsEnforcedWithItsExemptions(t *testing.T) {
	const kept Promise = ""
	for name, tc := range map[string]struct {
		broken Promise
		play   func(*script)
	}{
		"a good rollout": {kept, func(s *script) {
			s.changeImage()
			s.replace("a", "d")
			s.replace("b", "e")
			s.replace("c", "f")
		}},

		"taking a VM with no successor": {Availability, func(s *script) { s.changeImage(); s.take(manager, "a") }},
		"taking a VM before its successor is available": {Availability, func(s *script) {
			s.changeImage()
			s.create("d")
			s.take(manager, "a")
			s.health("d", "True")
		}},
		"taking two VMs for one successor":  {Availability, func(s *script) { s.changeImage(); s.add("d"); s.take(manager, "a"); s.take(manager, "b") }},
		"deleting an available VM directly": {Availability, func(s *script) { s.event(manager, gcesim.EventDeleting, "a"); s.node("a", "Unknown") }},
		"taking a VM whose empty Node goes at once": {Availability, func(s *script) {
			s.take(manager, "a")
			s.event(manager, gcesim.EventDeleting, "a")
			s.node("a", "Unknown")
		}},
		"taking a VM within maxUnavailable": {kept, func(s *script) {
			s.pool.Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromString("34%"))
			s.changeImage()
			s.take(manager, "a")
		}},
		"a user deleting a Machine":                 {kept, func(s *script) { s.take(outsider, "a") }},
		"taking an unavailable VM":                  {kept, func(s *script) { s.health("a", "False"); s.wait(9 * time.Second); s.take(manager, "a") }},
		"the Node watch trailing the Machine watch": {kept, func(s *script) { s.take(manager, "a"); s.node("a", "False") }},
		"another VM failing a moment before":        {kept, func(s *script) { s.changeImage(); s.add("d"); s.health("b", "False"); s.take(manager, "a") }},
		"another VM having failed long before": {Availability, func(s *script) {
			s.changeImage()
			s.add("d")
			s.health("b", "False")
			s.wait(9 * time.Second)
			s.take(manager, "a")
		}},
		"a scale-down that the observer hears of late": {kept, func(s *script) { s.take(manager, "a"); s.scale(2) }},
		"a scale-up a moment before":                   {kept, func(s *script) { s.changeImage(); s.add("d"); s.scale(6); s.take(manager, "a") }},
		"deleting the pool": {kept, func(s *script) {
			s.machinePool.DeletionTimestamp = &metav1.Time{Time: s.now}
			s.save()
			s.take(manager, "a")
		}},

		"two surges":                         {Surge, func(s *script) { s.changeImage(); s.create("d"); s.create("e") }},
		"surging past a VM that is draining": {Surge, func(s *script) { s.changeImage(); s.add("d"); s.take(manager, "a"); s.create("e") }},
		"a scale-down a moment before":       {kept, func(s *script) { s.changeImage(); s.scale(1); s.create("d") }},
		"surging on top of the autoscaler's VM": {kept, func(s *script) {
			s.external()
			s.changeImage()
			s.event(outsider, gcesim.EventCreated, "x")
			s.create("d")
		}},
		"writing a surge back as the autoscaler's wish": {Surge, func(s *script) {
			s.external()
			s.changeImage()
			s.add("d")
			s.scale(4)
			s.create("e")
		}},
		"surging again after the autoscaler removed the surge": {kept, func(s *script) {
			s.external()
			s.changeImage()
			s.add("d")
			s.event(outsider, gcesim.EventDeleting, "d")
			s.event(outsider, gcesim.EventDeleted, "d")
			s.wait(20 * time.Second)
			s.create("e")
		}},

		"deleting a VM under pods":         {Drain, func(s *script) { s.changeImage(); s.replace("a", "d", "ns/web") }},
		"pods before the timeout":          {Drain, func(s *script) { s.pool.Spec.NodeDrainTimeout = "1m"; s.changeImage(); s.replace("a", "d", "ns/web") }},
		"pods after the timeout":           {kept, func(s *script) { s.pool.Spec.NodeDrainTimeout = "2s"; s.changeImage(); s.replace("a", "d", "ns/web") }},
		"pods after the user opted out":    {kept, func(s *script) { s.excludeFromDrain(outsider, "a"); s.finish("a", "ns/web") }},
		"pods after the manager opted out": {Drain, func(s *script) { s.excludeFromDrain(managerProgram, "a"); s.finish("a", "ns/web") }},
		"pods while the cluster is deleted": {kept, func(s *script) {
			s.record(s.tick(), &clusterv1.Cluster{}, true)
			s.changeImage()
			s.replace("a", "d", "ns/web")
		}},

		"a short providerIDList":       {UnknownIsNotAVerdict, func(s *script) { s.list("a", "b", "c"); s.list("a", "b") }},
		"dropping a deleted VM's ID":   {kept, func(s *script) { s.list("a", "b", "c"); s.take(outsider, "c"); s.finish("c"); s.list("a", "b") }},
		"stale for no cause":           {UnknownIsNotAVerdict, func(s *script) { s.poolMachine("a", false) }},
		"stale after an outside write": {kept, func(s *script) { s.call(outsider, "compute.instances.setLabels", "a"); s.poolMachine("a", false) }},

		"replacing a healthy, current VM": {ExactlyOnce, func(s *script) { s.replace("a", "d") }},
		"creating a VM again":             {ExactlyOnce, func(s *script) { s.take(outsider, "a"); s.finish("a"); s.create("a") }},
		"a VM before its object":          {ExactlyOnce, func(s *script) { s.scale(4); s.event(manager, gcesim.EventCreated, "d"); s.poolMachine("d", true) }},

		"deleting another's template": {Ownership, func(s *script) {
			s.call(outsider, "compute.instanceTemplates.insert", "theirs")
			s.call(manager, "compute.instanceTemplates.delete", "theirs")
		}},
		"relabelling its own VM and disk": {kept, func(s *script) {
			s.call(manager, "compute.instances.setLabels", "a")
			s.call(manager, "compute.disks.setLabels", "a")
		}},

		"a status write at rest":  {Rest, func(s *script) { s.wait(time.Minute); s.write(manager, "patch", "gcpmachinepools", "workers") }},
		"a Compute write at rest": {Rest, func(s *script) { s.wait(time.Minute); s.call(manager, "compute.instanceGroupManagers.patch", "group") }},
		"a write after a token rotation": {kept, func(s *script) {
			s.wait(time.Minute)
			s.write(outsider, "update", "secrets", "bootstrap")
			s.call(manager, "compute.instanceTemplates.insert", "fresh")
		}},
		"a write to another project's Node": {kept, func(s *script) { s.wait(time.Minute); s.write(manager, "patch", "nodes", "elsewhere") }},

		"a token in a condition": {Secrets, func(s *script) { s.say("bad token abcdef.0123456789abcdef") }},
		"metadata in an event": {Secrets, func(s *script) {
			s.pool.Spec.AdditionalMetadata = []infrav1.MetadataItem{{Key: "password", Value: "correct horse"}}
			s.save()
			s.record(s.tick(), &corev1.Event{Message: "password is now correct horse"}, false)
		}},

		"a silent wait for a VM":     {NoSilentWait, func(s *script) { s.scale(4); s.wait(2 * time.Minute) }},
		"an explained wait for a VM": {kept, func(s *script) { s.scale(4); s.say("stockout"); s.wait(2 * time.Minute) }},
		"a drain that is not named":  {NoSilentWait, func(s *script) { s.say("stuck"); s.take(outsider, "b"); s.wait(2 * time.Minute) }},
		"a drain that is named":      {kept, func(s *script) { s.say("b is stuck"); s.take(outsider, "b"); s.wait(2 * time.Minute) }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript()
			tc.play(s)
			violations := s.review().check()
			broken := sets.New(kept)
			for _, violation := range violations {
				broken.Insert(violation.Promise)
			}
			NewWithT(t).Expect(broken).To(Equal(sets.New(kept, tc.broken)), "%v", violations)
		})
	}
}

func TestExtremesLeaveOutTheFirstFill(t *testing.T) {
	g, s := NewWithT(t), newScript()
	s.changeImage()
	s.replace("a", "d")
	g.Expect(s.review().allPools[0].extremes(time.Time{})).To(Equal(Extremes{LowestAvailable: 3, HighestVMs: 4}))

	since := s.tick()
	s.health("b", "False")
	s.health("b", "True")
	g.Expect(s.review().allPools[0].extremes(since)).To(Equal(Extremes{LowestAvailable: 2, HighestVMs: 3}))
}

func TestLeftoversAreTheProvidersOnly(t *testing.T) {
	s := newScript()
	s.call(outsider, "compute.networks.insert", "theirs")
	s.call(manager, "compute.globalAddresses.insert", "api")
	ours := []string{"global/addresses/api", "zones/z/disks/a", "zones/z/instanceGroupManagers/group"}
	NewWithT(t).Expect(s.review().leftovers(append([]string{"global/networks/theirs"}, ours...))).To(Equal(ours))
}

func TestAuditLogIsReadInWholeLines(t *testing.T) {
	g, h := NewWithT(t), newHistory(0)
	line := func(user, namespace string, code int) string {
		return fmt.Sprintf(`{"verb":"delete","user":{"username":%q},"objectRef":{"resource":"machines","namespace":%q,"name":"a"},"responseStatus":{"code":%d}}`+"\n",
			user, namespace, code)
	}
	last := line("admin", "ours", 200)
	log := line("system:serviceaccount:capg-system:capg-manager", "ours", 200) + line("admin", "theirs", 200) + line("admin", "ours", 409) + last
	tail := &logTail{path: filepath.Join(t.TempDir(), "audit.log")}
	for _, written := range []string{log[:len(log)-len(last)/2], log} {
		g.Expect(os.WriteFile(tail.path, []byte(written), 0o600)).To(Succeed())
		g.Expect(h.readWrites(tail, "ours")).To(Succeed())
	}
	g.Expect(h.writes).To(Equal([]Write{
		{Verb: "delete", Resource: "machines", Name: "a", ByManager: true},
		{Verb: "delete", Resource: "machines", Name: "a"},
	}))
}
