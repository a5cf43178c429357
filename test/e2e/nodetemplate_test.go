package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
	"github.com/capg-pools/capg-pools/test/sandbox"
)

// exampleKeys lists a Node's labels, annotations and taints in the domain example.com.
func exampleKeys(node corev1.Node) (keys []string) {
	for key, value := range node.Labels {
		keys = append(keys, "label "+key+"="+value)
	}
	for key, value := range node.Annotations {
		keys = append(keys, "annotation "+key+"="+value)
	}
	for _, taint := range node.Spec.Taints {
		keys = append(keys, "taint "+taint.ToString())
	}
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.Contains(key, " example.com/") })
}

func haveExampleKeys(keys ...[]string) OmegaMatcher {
	return WithTransform(exampleKeys, ConsistOf(slices.Concat(keys...)))
}

func setNodeTemplate(pool *harness.Pool, template expv1.NodeTemplate) {
	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) { spec.NodeTemplate = template })
}

// nodesWritten returns a function to poll, which names a Node for each of the manager's writes to it.
func nodesWritten(c *harness.Cluster, since time.Time) func() []string {
	return func() (names []string) {
		writes, err := c.Observer.ManagerWrites(c.Ctx, since)
		c.Must(err)
		for _, write := range writes {
			if write.Resource == "nodes" {
				names = append(names, write.Name)
			}
		}
		return names
	}
}

// loggedUpdates returns the manager's summaries of its updates to a resource.
func loggedUpdates(c *harness.Cluster, resource string) []string {
	return slices.DeleteFunc(c.ManagerLog(), func(line string) bool {
		return !strings.Contains(line, "Updating resource") || !strings.Contains(line, `"`+resource+`"`)
	})
}

func TestNodeTemplateChangesInPlaceAndSparesOthersKeys(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 2)
	vms := pool.VMNames()
	for _, name := range vms {
		c.EditNode(name, func(node *corev1.Node) {
			node.Labels["example.com/rack"] = "r1"
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, "example.com/serial", "s1")
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "example.com/dedicated", Value: "theirs", Effect: corev1.TaintEffectPreferNoSchedule})
		})
	}
	theirs := []string{"label example.com/rack=r1", "annotation example.com/serial=s1", "taint example.com/dedicated=theirs:PreferNoSchedule"}
	keysOf := func(team string) []string {
		return []string{"label example.com/team=" + team, "annotation example.com/owner=lead-of-" + team, "taint example.com/dedicated=" + team + ":NoSchedule"}
	}

	start := time.Now()
	for _, team := range []string{"search", "ads"} {
		setNodeTemplate(pool, expv1.NodeTemplate{
			Labels:      map[string]string{"example.com/team": team},
			Annotations: map[string]string{"example.com/owner": "lead-of-" + team},
			Taints:      []expv1.Taint{{Key: "example.com/dedicated", Value: team, Effect: corev1.TaintEffectNoSchedule}},
		})
		c.Eventually(pool.Nodes).Should(HaveEach(haveExampleKeys(theirs, keysOf(team))))
	}

	c.EditNode(vms[0], func(node *corev1.Node) {
		node.Labels["example.com/team"] = "someone-else"
		delete(node.Annotations, "example.com/owner")
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Value == "ads" })
	})
	c.Eventually(pool.Nodes).Should(HaveEach(haveExampleKeys(theirs, keysOf("ads"))))

	setNodeTemplate(pool, expv1.NodeTemplate{})
	c.Eventually(pool.Nodes).Should(HaveEach(haveExampleKeys(theirs)))
	pool.WaitSettled()

	c.Eventually(nodesWritten(c, start)).Should(ConsistOf(append(slices.Repeat(vms, 3), vms[0])))
	c.Expect(loggedUpdates(c, "Node "+vms[0])).To(And(HaveLen(4),
		HaveEach(ContainSubstring("labels.example.com/team, annotations.example.com/owner, taints.example.com/dedicated:NoSchedule"))))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(ConsistOf(vms))
	c.Expect(pool.Get().Status.Revision).To(BeEquivalentTo(1))
}

func TestNewNodeTakesNoPodBeforeItsTaintsArrive(t *testing.T) {
	c := harness.NewCluster(t)
	startup := corev1.Taint{Key: expv1.StartupTaint, Effect: corev1.TaintEffectNoSchedule}
	pool := c.NewPool("workers", 0, harness.WithKubeadm(func(config *bootstrapv1.KubeadmConfigSpec) {
		config.JoinConfiguration.NodeRegistration.Taints = &[]corev1.Taint{startup}
	}), harness.WithSpec(func(spec *expv1.GCPMachinePoolSpec) {
		spec.NodeTemplate.Taints = []expv1.Taint{{Key: "example.com/dedicated", Effect: corev1.TaintEffectNoSchedule}}
	}))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: "eager"}, Spec: corev1.PodSpec{
		NodeSelector: map[string]string{sandbox.ProjectLabel: c.Project},
		// Only the pool's taints are to keep it off.
		Tolerations: []corev1.Toleration{{Key: clusterv1.NodeUninitializedTaint.Key, Operator: corev1.TolerationOpExists}},
		Containers:  []corev1.Container{{Name: "eager", Image: "eager"}},
	}}
	c.Must(c.Workload.Create(c.Ctx, pod))
	host := func() (string, error) {
		err := c.Workload.Get(c.Ctx, client.ObjectKeyFromObject(pod), pod)
		return pod.Spec.NodeName, err
	}

	c.CutWorkload()
	pool.Scale(1)
	c.Eventually(pool.Nodes).Should(ConsistOf(HaveField("Spec.Taints", ContainElement(startup))), "a VM is made while no Node can be reached")
	c.RestoreWorkload()
	pool.WaitSettled()

	node := pool.Nodes()[0]
	c.Expect(node).To(And(haveExampleKeys([]string{"taint example.com/dedicated:NoSchedule"}), HaveField("Spec.Taints", Not(ContainElement(startup)))))
	c.Eventually(nodesWritten(c, time.Time{})).Should(ConsistOf(node.Name), "one write swaps the taints")
	c.Expect(host()).To(BeEmpty())

	setNodeTemplate(pool, expv1.NodeTemplate{})
	c.Eventually(host).Should(Equal(node.Name))
}

func TestMissingOrUnwritableNodeHoldsUpNothing(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 3)
	vms := pool.VMNames()
	missing, full, sound := vms[0], vms[1], vms[2]
	c.Must(c.Workload.Delete(c.Ctx, c.Node(missing)))
	// The API server will refuse the template's annotation on this Node, for want of room.
	const room = 4096
	c.EditNode(full, func(node *corev1.Node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, "ballast", strings.Repeat("x", apivalidation.TotalAnnotationSizeLimitB-room))
	})
	synced := func() (names []string) {
		for _, node := range pool.Nodes() {
			if node.Annotations["example.com/notes"] != "" {
				names = append(names, node.Name)
			}
		}
		return names
	}

	setNodeTemplate(pool, expv1.NodeTemplate{Annotations: map[string]string{"example.com/notes": strings.Repeat("y", room)}})
	c.Eventually(synced).Should(ConsistOf(sound))
	pool.WaitReason(expv1.ReadyCondition, expv1.NodeSyncFailedReason, full, "Too long")

	pool.Scale(4)
	c.Eventually(synced).Should(HaveLen(2))

	harness.Edit(c, full, func(machine *clusterv1.Machine) {
		metav1.SetMetaDataAnnotation(&machine.ObjectMeta, clusterv1.DeleteMachineAnnotation, "")
	})
	pool.Scale(2)
	pool.WaitReplaced(missing, full)
	c.Expect(synced()).To(ConsistOf(pool.VMNames()))
}

func TestNodeLeavesLoadBalancersAheadOfItsVM(t *testing.T) {
	const delay = 20 * time.Second
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.WithSpec(func(spec *expv1.GCPMachinePoolSpec) {
		spec.Strategy.LoadBalancerDrainDelay = expv1.Duration(delay.String())
	}))
	old := pool.VMNames()[0]

	lastIncluded := time.Now()
	pool.SetImage("node-v2")
	c.Eventually(func() bool {
		asked := time.Now()
		_, excluded := c.Node(old).Labels[corev1.LabelNodeExcludeBalancers]
		if !excluded {
			lastIncluded = asked
		}
		return excluded
	}).Should(BeTrue(), "the old Node is excluded from load balancers")
	c.Expect(pool.Nodes()).To(ContainElement(HaveField("Labels", Not(HaveKey(corev1.LabelNodeExcludeBalancers)))), "its successor serves")
	pool.WaitReason(expv1.RollingOutCondition, expv1.LeavingLoadBalancersReason, old)
	pool.WaitReplaced(old)

	c.Expect(c.Calls("*.deleteInstances")).To(ConsistOf(HaveField("Time", BeTemporally(">=", lastIncluded.Add(delay)))))
}

func TestNodeLabelOnALargePoolWritesEachNodeOnce(t *testing.T) {
	const size = 100
	// This many Machines would keep a shared Cluster API from the other tests for minutes.
	c := harness.NewCluster(t, harness.OwnManagement())
	pool := c.CreatePool("workers", size, harness.WithSpec(func(spec *expv1.GCPMachinePoolSpec) {
		spec.NodeTemplate.Labels = map[string]string{"example.com/team": "search"}
	}))
	// Reading this many objects is work, so it is done less often.
	c.SetDefaultEventuallyPollingInterval(3 * time.Second)
	c.Eventually(pool.Nodes).Should(And(HaveLen(size), HaveEach(haveExampleKeys([]string{"label example.com/team=search"}))))
	vms := pool.VMNames()

	start := time.Now()
	setNodeTemplate(pool, expv1.NodeTemplate{Labels: map[string]string{"example.com/team": "ads"}})
	c.Eventually(pool.Nodes).Should(And(HaveLen(size), HaveEach(haveExampleKeys([]string{"label example.com/team=ads"}))))

	c.Eventually(nodesWritten(c, start)).Should(ConsistOf(vms))
	c.Consistently(nodesWritten(c, start)).WithPolling(harness.PollInterval).Should(ConsistOf(vms))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(size))
	c.Expect(pool.VMEvents(gcesim.EventDeleting)).To(BeEmpty())
}
