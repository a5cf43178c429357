package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
	"github.com/capg-pools/capg-pools/test/sandbox"
)

const (
	autoscalerSeedVariable = "CAPG_POOLS_SEED"
	scaleDownDisabled      = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	// delayAfterTaint stands for the autoscaler's --node-delete-delay-after-taint, which is 5 s.
	delayAfterTaint = 2 * time.Second
)

// cloudProvider makes the calls of one of the cluster autoscaler's providers.
type cloudProvider interface {
	grow()
	remove(vm gcesim.VM)
}

// autoscaleThroughRollout changes the image of a settled pool, adds and removes two VMs at random moments,
// and checks that the pool ends with the VMs that the autoscaler left it.
func autoscaleThroughRollout(t *testing.T, c *harness.Cluster, pool *harness.Pool, provider cloudProvider) {
	seed := rand.Uint64()
	if given := os.Getenv(autoscalerSeedVariable); given != "" {
		var err error
		seed, err = strconv.ParseUint(given, 10, 64)
		c.Must(err)
	}
	t.Logf("repeat these moves with %s=%d", autoscalerSeedVariable, seed)
	dice := rand.New(rand.NewPCG(seed, 0))
	moves := []int{+1, +1, -1, -1}
	dice.Shuffle(len(moves), func(i, j int) { moves[i], moves[j] = moves[j], moves[i] })
	old := pool.VMNames()

	pool.SetImage("node-v2")
	c.Eventually(pool.Stale).ShouldNot(BeEmpty())
	var removed []string
	for _, move := range moves {
		// This picks a moment, and waits for nothing.
		time.Sleep(time.Duration(dice.Int64N(int64(4 * time.Second))))
		t.Logf("%s move %+d with %d stale VMs", time.Now().UTC().Format(time.TimeOnly), move, len(pool.Stale()))
		if move > 0 {
			provider.grow()
			continue
		}
		vm := taintUnneededNode(c, pool, dice)
		t.Log("removing", vm.Name)
		provider.remove(vm)
		removed = append(removed, vm.Name)
	}

	c.Eventually(pool.VMNames).ShouldNot(ContainElement(BeElementOf(removed)))
	pool.WaitReplaced(old...)
	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v2": len(old)}))
	c.Eventually(pool.Nodes).Should(And(HaveLen(len(old)), HaveEach(HaveField("Annotations", Not(HaveKey(scaleDownDisabled))))))
}

// taintUnneededNode begins a scale-down as the autoscaler does with either provider. It passes over a Node that
// is shielded, has only just come, or turns out to be going already.
func taintUnneededNode(c *harness.Cluster, pool *harness.Pool, dice *rand.Rand) (chosen gcesim.VM) {
	c.Eventually(func(g Gomega) {
		vms := pool.VMs()
		chosen = vms[dice.IntN(len(vms))]
		machine, node := &expv1.GCPMachinePoolMachine{}, &corev1.Node{}
		read := func() *expv1.GCPMachinePoolMachine {
			g.Expect(c.Management.Get(c.Ctx, client.ObjectKey{Name: chosen.Name}, machine)).To(Succeed())
			return machine
		}
		g.Expect(read()).To(And(HaveField("Status.Step", expv1.StepRunning), HaveField("Spec.Intent.Surge", false)))
		g.Expect(c.Workload.Get(c.Ctx, client.ObjectKey{Name: chosen.Name}, node)).To(Succeed())
		g.Expect(node.Annotations).NotTo(HaveKey(scaleDownDisabled))
		g.Expect(node.Spec.Taints).NotTo(ContainElement(HaveField("Key", "ToBeDeletedByClusterAutoscaler")))
		node.Spec.Taints = append(node.Spec.Taints, scaleDownTaint())
		g.Expect(c.Workload.Update(c.Ctx, node)).To(Succeed())
		g.Consistently(read).WithTimeout(delayAfterTaint).WithPolling(delayAfterTaint / 4).Should(HaveField("Spec.Intent.Retiring", BeEmpty()))
	}).WithPolling(100 * time.Millisecond).Should(Succeed())
	return chosen
}

func scaleDownTaint() corev1.Taint {
	return corev1.Taint{Key: "ToBeDeletedByClusterAutoscaler", Value: strconv.FormatInt(time.Now().Unix(), 10), Effect: corev1.TaintEffectNoSchedule}
}

// clusterAPIProvider has only the Role that docs/autoscaling.md gives it.
type clusterAPIProvider struct {
	c      *harness.Cluster
	pool   *harness.Pool
	client client.Client
	// replicasFirst swaps the two writes of a scale-down, as a lagging watch can.
	replicasFirst bool
}

func newClusterAPIProvider(c *harness.Cluster, pool *harness.Pool) *clusterAPIProvider {
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "autoscaling.md"))
	c.Must(err)
	role := &rbacv1.Role{}
	c.Must(yaml.UnmarshalStrict(regexp.MustCompile("apiVersion: rbac[^`]+").Find(page), role))
	c.Must(sandbox.CreateAll(c.Ctx, c.Management, role, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: role.Name}},
	}))
	config, err := clientcmd.BuildConfigFromFlags("", c.Env.ManagementKubeconfig)
	c.Must(err)
	config.Impersonate.UserName = role.Name
	limited, err := client.New(config, client.Options{Scheme: sandbox.Scheme})
	c.Must(err)
	a := &clusterAPIProvider{c: c, pool: pool, client: client.NewNamespacedClient(limited, c.Namespace)}
	c.Eventually(func() error { return a.client.List(c.Ctx, &expv1.GCPMachinePoolList{}) }).Should(Succeed())
	return a
}

func (a *clusterAPIProvider) resize(by int32) {
	machinePool, scale := &clusterv1.MachinePool{ObjectMeta: metav1.ObjectMeta{Name: a.pool.Name}}, &autoscalingv1.Scale{}
	a.c.Must(a.client.SubResource("scale").Get(a.c.Ctx, machinePool, scale))
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, scale.Spec.Replicas+by))
	a.c.Must(a.client.SubResource("scale").Patch(a.c.Ctx, machinePool, patch, client.WithSubResourceBody(scale)))
}

func (a *clusterAPIProvider) grow() { a.resize(+1) }

func (a *clusterAPIProvider) remove(vm gcesim.VM) {
	mark := func() {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, clusterv1.DeleteMachineAnnotation, time.Now())
		machine := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: vm.Name}}
		a.c.Must(client.IgnoreNotFound(a.client.Patch(a.c.Ctx, machine, client.RawPatch(types.MergePatchType, patch))))
	}
	// The autoscaler never scales down while it waits for a scale-up, which the two would only cancel.
	a.c.Eventually(func(g Gomega) {
		state := a.pool.State()
		g.Expect(slices.DeleteFunc(state.PoolMachines, func(m expv1.GCPMachinePoolMachine) bool {
			return m.Spec.Intent.Surge || m.Spec.Intent.Retiring != ""
		})).To(HaveLen(int(*state.MachinePool.Spec.Replicas)))
	}).Should(Succeed())
	if a.replicasFirst {
		a.resize(-1)
		mark()
	} else {
		mark()
		a.resize(-1)
	}
	a.c.Eventually(retirements(a.pool)).WithPolling(200*time.Millisecond).
		Should(HaveKeyWithValue(vm.Name, expv1.RetiredScaleDown), "the named VM is the one that goes")
}

func TestClusterAPIAutoscalerWorksThroughARollout(t *testing.T) {
	t.Parallel()
	for order, replicasFirst := range map[string]bool{"mark first": false, "replicas first": true} {
		t.Run(order, func(t *testing.T) {
			c := harness.NewCluster(t)
			pool := c.NewPool("workers", 4, harness.InZones("a", "b"))
			provider := newClusterAPIProvider(c, pool)
			provider.replicasFirst = replicasFirst
			autoscaleThroughRollout(t, c, pool, provider)
		})
	}
}

func withGPUNodeTemplate(spec *expv1.GCPMachinePoolSpec) {
	spec.InstanceType, spec.OnHostMaintenance = "g2-standard-24", infrav1.HostMaintenancePolicyTerminate
	spec.NodeTemplate = expv1.NodeTemplate{
		Labels: map[string]string{"example.com/team": "ml", "example.com/tier": "gpu"},
		Taints: []expv1.Taint{{Key: "example.com/gpu", Value: "yes", Effect: corev1.TaintEffectNoSchedule}},
	}
}

func TestClusterAPIAutoscalerScalesFromZero(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("gpus", 0, harness.WithSpec(withGPUNodeTemplate))
	provider := newClusterAPIProvider(c, pool)
	predicted := func() map[string]string {
		status := pool.Get().Status
		found := map[string]string{"platform": status.NodeInfo.OperatingSystem + "/" + status.NodeInfo.Architecture}
		for name, quantity := range status.Capacity {
			found[string(name)] = quantity.String()
		}
		delete(found, string(corev1.ResourceEphemeralStorage))
		return found
	}
	c.Expect(predicted()).To(Equal(map[string]string{"platform": "linux/amd64", "cpu": "24", "memory": "96Gi", "nvidia.com/gpu": "2"}))
	c.Eventually(pool.State).Should(HaveField("MachinePool.Annotations", And(
		HaveKeyWithValue("capacity.cluster-autoscaler.kubernetes.io/labels", "example.com/team=ml,example.com/tier=gpu"),
		HaveKeyWithValue("capacity.cluster-autoscaler.kubernetes.io/taints", "example.com/gpu=yes:NoSchedule"))))

	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) { spec.InstanceType = "t2a-standard-4" })
	c.Eventually(predicted).Should(Equal(map[string]string{"platform": "linux/arm64", "cpu": "4", "memory": "16Gi"}))
	pool.Edit(func(spec *expv1.GCPMachinePoolSpec) {
		spec.InstanceType, spec.GuestAccelerators = "n1-standard-8", []infrav1.Accelerator{{Type: "nvidia-tesla-t4", Count: 1}}
	})
	c.Eventually(predicted).Should(Equal(map[string]string{"platform": "linux/amd64", "cpu": "8", "memory": "30Gi", "nvidia.com/gpu": "1"}))

	provider.grow()
	pool.WaitSettled()
	vm := pool.VMs()[0]
	c.Expect(vm).To(And(HaveField("CPUs", int64(8)), HaveField("MemoryMB", int64(30<<10)), HaveField("GPUs", int64(1))))
	c.Eventually(c.Node).WithArguments(vm.Name).Should(And(
		HaveField("Labels", HaveKeyWithValue("example.com/team", "ml")), HaveField("Spec.Taints", ContainElement(HaveField("Key", "example.com/gpu")))))
	c.Expect(pool.State().MachinePool.Spec.ProviderIDList).To(ConsistOf(vm.ProviderID()))

	provider.remove(vm)
	pool.WaitSettled()
	c.Expect(pool.State()).To(And(HaveField("MachinePool.Spec.ProviderIDList", BeEmpty()), HaveField("GCPMachinePool.Spec.ProviderIDList", BeEmpty())))
	c.Expect(predicted()).To(HaveKeyWithValue("cpu", "8"))
}
