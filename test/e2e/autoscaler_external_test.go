package e2e

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/yaml"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

// These tests are about pools with the annotation cluster.x-k8s.io/replicas-managed-by.

func replaceWhileAutoscaled(spec *expv1.GCPMachinePoolSpec) {
	spec.Strategy.RollingUpdate.WhenExternallyManaged = expv1.ReplaceExternalPolicy
}

func waitWrittenBack(c *harness.Cluster, pool *harness.Pool, replicas int) {
	c.Eventually(pool.State).Should(HaveField("MachinePool.Spec.Replicas", HaveValue(BeEquivalentTo(replicas))))
}

// gceProvider grows the smallest group, as --balance-similar-node-groups does.
type gceProvider struct {
	c    *harness.Cluster
	pool *harness.Pool
}

func (a gceProvider) grow() {
	a.c.AutoscalerAdd(slices.MinFunc(a.pool.Groups(), func(x, y gcesim.Group) int { return x.TargetSize - y.TargetSize }), 1)
}

func (a gceProvider) remove(vm gcesim.VM) { a.c.AutoscalerRemove(vm) }

func TestGCEProviderWorksThroughARollout(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 4, harness.InZones("a", "b"), harness.ExternallyManaged(), harness.WithSpec(replaceWhileAutoscaled))
	autoscaleThroughRollout(t, c, pool, gceProvider{c, pool})
}

func TestAutoscaledPoolHoldsThenRollsWithoutCreep(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 4, harness.InZones("a"), harness.ExternallyManaged(), harness.WithBudgets("3", "0"))
	web := pool.RunWorkload("web", 4, 0)
	old := pool.VMNames()
	shielded := func() (names []string) {
		for _, node := range pool.Nodes() {
			if node.Annotations[scaleDownDisabled] == "true" {
				names = append(names, node.Name)
			}
		}
		return names
	}

	pool.SetImage("node-v2")
	pool.WaitReason(expv1.RollingOutCondition, expv1.ExternallyManagedReason, "4 stale VMs")
	c.Eventually(pool.Stale).Should(Equal(old))
	c.Consistently(pool.VMNames).WithTimeout(harness.PollInterval).Should(Equal(old))
	c.Expect(pool.Nodes()).To(HaveEach(HaveField("Spec", And(HaveField("Unschedulable", false), HaveField("Taints", BeEmpty())))))

	pool.Edit(replaceWhileAutoscaled)
	c.Eventually(retirements(pool)).Should(HaveLen(3))
	replacements := namesExcept(pool.VMNames(), old...)
	c.Eventually(shielded).Should(ConsistOf(replacements))
	c.Expect(pool.Groups()).To(ConsistOf(HaveField("TargetSize", 7)))
	c.Expect(pool.State().MachinePool.Spec.Replicas).To(HaveValue(BeEquivalentTo(4)))

	added := c.AutoscalerAdd(pool.Groups()[0], 2)
	waitWrittenBack(c, pool, 6)
	c.Eventually(pool.Nodes).Should(HaveLen(9))
	c.EditNode(added[0], func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, scaleDownDisabled, "true") })
	web.SetBudget(4)
	pool.WaitReplaced(old...)

	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v2": 6}))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(10))
	c.Expect(slices.DeleteFunc(c.Events(), func(event string) bool { return !strings.Contains(event, "SizeObserved") })).
		To(ConsistOf(HaveSuffix("has 6 replicas")))
	c.Eventually(shielded).Should(ConsistOf(added[0]), "only the user's own shield stays")
	web.WaitReady(4)
}

func TestRolloutLeavesAloneTheVMThatTheAutoscalerIsDraining(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 2, harness.ExternallyManaged(), harness.WithSpec(replaceWhileAutoscaled))
	draining, other := pool.VMs()[0], pool.VMs()[1]
	c.EditNode(draining.Name, func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, scaleDownTaint()) })

	pool.SetImage("node-v2")
	pool.WaitReason(expv1.RollingOutCondition, expv1.DeferredReason, draining.Name, "autoscaler")
	c.Expect(pool.VMEvents(gcesim.EventDeleted)).To(ConsistOf(other.Name))

	c.AutoscalerRemove(draining)
	waitWrittenBack(c, pool, 1)
	pool.WaitSettled()
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(3))
}

func TestGCEProviderScalesFromZero(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("gpus", 0, harness.InZones("a"), harness.ExternallyManaged(), harness.WithSpec(withGPUNodeTemplate))

	urls := pool.Get().Status.InstanceGroups
	c.Expect(urls).To(HaveLen(1))
	parts := regexp.MustCompile(`^https://www\.googleapis\.com/compute/v1/projects/(.+)/zones/(.+)/instanceGroups/(.+)$`).FindStringSubmatch(urls[0])
	c.Expect(parts).To(HaveLen(4))
	group, err := harness.Google(c, compute.NewInstanceGroupManagersRESTClient).Get(c.Ctx,
		&computepb.GetInstanceGroupManagerRequest{Project: parts[1], Zone: parts[2], InstanceGroupManager: parts[3]})
	c.Must(err)
	template, err := harness.Google(c, compute.NewInstanceTemplatesRESTClient).Get(c.Ctx,
		&computepb.GetInstanceTemplateRequest{Project: parts[1], InstanceTemplate: path.Base(group.GetInstanceTemplate())})
	c.Must(err)
	properties := template.GetProperties()
	c.Expect(properties.GetMachineType()).To(Equal("g2-standard-24"))
	c.Expect(properties.GetDisks()[0].GetBoot()).To(BeTrue())
	c.Expect(properties.GetDisks()[0].GetInitializeParams().GetDiskSizeGb()).To(BeNumerically(">", 0))
	var kubeEnv map[string]string
	for _, item := range properties.GetMetadata().GetItems() {
		if item.GetKey() == "kube-env" {
			c.Must(yaml.Unmarshal([]byte(item.GetValue()), &kubeEnv))
		}
	}
	c.Expect(strings.Split(kubeEnv["AUTOSCALER_ENV_VARS"], ";")).To(ContainElements(
		"os=linux", "arch=amd64", "node_labels=example.com/team=ml,example.com/tier=gpu", "node_taints=example.com/gpu=yes:NoSchedule"))

	// The autoscaler gives up a VM that is stocked out, and the pool must not ask for it again.
	c.Must(c.Sim.SetCapacity(c.Ctx, parts[2], 1))
	added := c.AutoscalerAdd(pool.Groups()[0], 2)
	pool.WaitReason(expv1.ReadyCondition, expv1.StockoutReason, added[1])
	c.AutoscalerRemove(gcesim.VM{Zone: parts[2], Group: parts[3], Name: added[1]})
	waitWrittenBack(c, pool, 1)
	pool.WaitSettled()
	c.Expect(pool.State().Machines).To(ConsistOf(HaveField("Name", added[0])))

	c.AutoscalerRemove(pool.VMs()[0])
	waitWrittenBack(c, pool, 0)
	pool.WaitSettled()
	c.Eventually(pool.Nodes).Should(BeEmpty())
	c.Expect(c.Calls("compute.instanceGroupManagers.*Instances")).NotTo(ContainElement(HaveField("Write", true)))
}

func TestHandingTheSizeToAnAutoscalerAndBackChangesNoVM(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 2, harness.InZones("a", "b"))
	manageBy := func(value string) {
		before := pool.VMNames()
		mustKubectl(c, "annotate", "--overwrite", "machinepool", pool.Name, clusterv1.ReplicasManagedByAnnotation+value)
		c.Consistently(pool.VMNames).WithTimeout(harness.PollInterval).Should(Equal(before))
		c.Expect(retirements(pool)()).To(BeEmpty())
	}

	manageBy("=")
	c.AutoscalerAdd(pool.Groups()[0], 2)
	waitWrittenBack(c, pool, 4)
	pool.WaitSettled()
	// Neither a GitOps tool's idea of the size nor a deleted Machine shrinks the groups.
	pool.Scale(1)
	waitWrittenBack(c, pool, 4)
	deleted := pool.VMNames()[0]
	mustKubectl(c, "delete", "machine", deleted, "--wait=false")
	pool.WaitReplaced(deleted)
	c.Expect(zoneCounts(pool.VMs())).To(Equal(map[string]int{"a": 3, "b": 1}))

	manageBy("-")
	manageBy("=false")
	pool.Scale(3)
	pool.WaitSettled()
	c.Expect(zoneCounts(pool.VMs())).To(Equal(map[string]int{"a": 2, "b": 1}))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(5))
}

func TestRolloutHoldsUnderAComputeAutoscaler(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.InZones("a"), harness.ExternallyManaged(), harness.WithSpec(replaceWhileAutoscaled))
	old, group := pool.VMNames(), pool.Groups()[0]
	autoscalers := harness.Google(c, compute.NewAutoscalersRESTClient)
	autoscaler := &computepb.Autoscaler{
		Name: new("by-cpu"), Target: new("zones/" + group.Zone + "/instanceGroupManagers/" + group.Name),
		AutoscalingPolicy: &computepb.AutoscalingPolicy{MaxNumReplicas: new(int32(5))},
	}
	c.Await(autoscalers.Insert(c.Ctx, &computepb.InsertAutoscalerRequest{Project: c.Project, Zone: group.Zone, AutoscalerResource: autoscaler}))

	pool.SetImage("node-v2")
	pool.WaitReason(expv1.RollingOutCondition, expv1.AutoscalerActiveReason, "by-cpu", group.Name)
	c.Eventually(pool.Groups).ShouldNot(ContainElement(HaveField("Template", group.Template)))
	c.Await(harness.Google(c, compute.NewInstanceGroupManagersRESTClient).Resize(c.Ctx,
		&computepb.ResizeInstanceGroupManagerRequest{Project: c.Project, Zone: group.Zone, InstanceGroupManager: group.Name, Size: 2}))
	waitWrittenBack(c, pool, 2)
	pool.WaitSteady()
	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v1": 1, "node-v2": 1}))
	c.Expect(c.Calls("compute.instanceGroupManagers.createInstances")).To(HaveLen(1))

	autoscaler.AutoscalingPolicy.Mode = new("OFF")
	c.Await(autoscalers.Patch(c.Ctx, &computepb.PatchAutoscalerRequest{Project: c.Project, Zone: group.Zone, Autoscaler: autoscaler.Name, AutoscalerResource: autoscaler}))
	pool.WaitReplaced(old...)
	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v2": 2}))

	// The autoscaler is not the provider's to delete, and Compute keeps a group that has one.
	pool.Delete()
	pool.WaitReason(clusterv1.DeletingCondition, expv1.CloudErrorReason, "by-cpu")
	c.Await(autoscalers.Delete(c.Ctx, &computepb.DeleteAutoscalerRequest{Project: c.Project, Zone: group.Zone, Autoscaler: autoscaler.GetName()}))
}

func TestVMAddedDuringALongPauseIsRetriedWithALiveToken(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 2, harness.InZones("a"), harness.ExternallyManaged(), harness.WithKubeadm())
	old, group := pool.VMNames(), pool.Groups()[0]
	c.SetPaused(true)
	pool.WaitReason(clusterv1.PausedCondition, clusterv1.PausedReason)
	calls := len(c.Calls("*"))

	c.ExpireToken(pool.Token())
	unjoined := c.AutoscalerAdd(group, 1)[0]
	c.Eventually(pool.VMs).Should(HaveEach(HaveField("Status", "RUNNING")))
	c.Consistently(pool.Nodes).Should(HaveLen(2))
	c.Expect(c.Calls("*")).To(HaveLen(calls))

	c.SetPaused(false)
	waitWrittenBack(c, pool, 3)
	pool.WaitReplaced(unjoined)
	c.Expect(pool.Groups()[0].Template).NotTo(Equal(group.Template))
	c.Expect(pool.VMNames()).To(And(HaveLen(3), ContainElements(old)))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(4))
}
