package e2e

import (
	"testing"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

// These tests are about the sandbox, on which every other test's meaning rests. They involve no pool.

const handMadeZone = gcesim.Region + "-a"

// bootByHand makes a VM whose Node counts as the pool byhand's, with further lines for kubeadm's JoinConfiguration.
func bootByHand(c *harness.Cluster, image, join string) (name string) {
	name = c.Project + "-" + rand.String(5)
	userData := `#cloud-config
write_files:
- content: |
    ---
    kind: JoinConfiguration
    ` + join + `
    nodeRegistration:
      taints: [{key: early, effect: PreferNoSchedule}]
      kubeletExtraArgs: [{name: node-labels, value: node.cluster.x-k8s.io/pool=byhand}]
`
	c.Await(harness.Google(c, compute.NewInstancesRESTClient).Insert(c.Ctx, &computepb.InsertInstanceRequest{
		Project: c.Project, Zone: handMadeZone, InstanceResource: &computepb.Instance{
			Name: &name, MachineType: new("zones/" + handMadeZone + "/machineTypes/n2-standard-2"),
			NetworkInterfaces: []*computepb.NetworkInterface{{Network: new("global/networks/default")}},
			Metadata:          &computepb.Metadata{Items: []*computepb.Items{{Key: new("user-data"), Value: &userData}}},
			Disks: []*computepb.AttachedDisk{{
				Boot: new(true), AutoDelete: new(true), InitializeParams: &computepb.AttachedDiskInitializeParams{SourceImage: new(c.Image(image))},
			}},
		},
	}))
	return name
}

// readiness polls a Node's Ready status, which is empty while there is no Node.
func readiness(c *harness.Cluster, name string) func() (corev1.ConditionStatus, error) {
	return func() (corev1.ConditionStatus, error) {
		var node corev1.Node
		err := c.Workload.Get(c.Ctx, client.ObjectKey{Name: name}, &node)
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady {
				return condition.Status, nil
			}
		}
		return "", client.IgnoreNotFound(err)
	}
}

func TestSandboxAdmitsOnlyVMsWithALiveToken(t *testing.T) {
	c := harness.NewCluster(t, harness.WithoutCluster())
	const secret = "0123456789abcdef"
	issue := func(expiration string) (id string) {
		id = rand.String(6)
		c.Must(c.Workload.Create(c.Ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "bootstrap-token-" + id},
			StringData: map[string]string{"token-secret": secret, "expiration": expiration},
		}))
		return id
	}
	live := issue("2999-01-01T00:00:00Z")
	refused := []string{
		bootByHand(c, "node-v1", "token: "+issue("2001-01-01T00:00:00Z")+"."+secret),
		bootByHand(c, "node-v1", "token: absent."+secret),
		bootByHand(c, "node-v1", "token: "+live+".fedcba9876543210"),
		bootByHand(c, "node-silent", ""),
	}
	joined := bootByHand(c, "node-v1", "token: "+live+"."+secret)

	c.Eventually(readiness(c, joined)).Should(Equal(corev1.ConditionTrue))
	node := c.Node(joined)
	c.Expect(node.Spec.ProviderID).To(Equal("gce://" + c.Project + "/" + handMadeZone + "/" + joined))
	c.Expect(node.Spec.Taints).To(ContainElement(HaveField("Key", "early")))
	c.Expect(node.Status.NodeInfo.KubeletVersion).To(Equal(gcesim.DefaultKubeletVersion))
	c.Expect(c.Cloud().VMs).To(HaveEach(HaveField("Status", "RUNNING")))
	for _, name := range refused {
		c.Expect(readiness(c, name)()).To(BeEmpty(), name)
	}
}

func TestSandboxNodesFollowTheirImageAndVM(t *testing.T) {
	c := harness.NewCluster(t, harness.WithoutCluster())
	broken, crashing, healthy := bootByHand(c, "node-broken", ""), bootByHand(c, "node-crashing", ""), bootByHand(c, "node-v1", "")
	c.Eventually(readiness(c, broken)).Should(Equal(corev1.ConditionFalse))
	c.Eventually(func() []corev1.Taint { return c.Node(healthy).Spec.Taints }).Should(HaveLen(1))
	instances := harness.Google(c, compute.NewInstancesRESTClient)
	remove := func(name string) {
		c.Await(instances.Delete(c.Ctx, &computepb.DeleteInstanceRequest{Project: c.Project, Zone: handMadeZone, Instance: name}))
	}
	remove(broken)
	c.Must(c.Workload.Delete(c.Ctx, c.Node(broken)))

	pool := c.Pool("byhand")
	web := pool.RunWorkload("web", 2, 1)
	c.Must(c.Workload.Create(c.Ctx, pool.DaemonSet("agent")))
	c.Eventually(func() ([]corev1.Pod, error) {
		var pods corev1.PodList
		err := c.Workload.List(c.Ctx, &pods, client.InNamespace(c.Namespace), client.MatchingLabels{"app": "agent"})
		return pods.Items, err
	}).Should(ConsistOf(
		And(HaveField("Spec.NodeName", healthy), HaveField("Status.ContainerStatuses", ConsistOf(HaveField("Ready", true)))),
		And(HaveField("Spec.NodeName", crashing), HaveField("Status.ContainerStatuses", ConsistOf(HaveField("Ready", false)))),
	))
	c.Expect(c.ReadyPods(c.Ctx, c.Workload, "agent")).To(ConsistOf(HaveField("Spec.NodeName", healthy)))

	c.Await(instances.Stop(c.Ctx, &computepb.StopInstanceRequest{Project: c.Project, Zone: handMadeZone, Instance: healthy}))
	c.Eventually(readiness(c, healthy)).Should(Equal(corev1.ConditionUnknown))
	web.WaitReady(1)
	c.Await(instances.Start(c.Ctx, &computepb.StartInstanceRequest{Project: c.Project, Zone: handMadeZone, Instance: healthy}))
	c.Eventually(readiness(c, healthy)).Should(Equal(corev1.ConditionTrue))
	web.WaitReady(2)

	remove(healthy)
	c.Expect(c.Journal()).To(ContainElement(And(
		HaveField("Event", gcesim.EventDeleting), HaveField("Name", healthy), HaveField("Pods", ConsistOf(HavePrefix(c.Namespace+"/web-"))))))
}

func TestSandboxCutsOneClusterOffItsWorkload(t *testing.T) {
	c := harness.NewCluster(t, harness.WithoutCluster())
	config, err := clientcmd.RESTConfigFromKubeConfig(c.Kubeconfig)
	c.Must(err)
	probe := func() error {
		_, err := kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().Get(c.Ctx, "absent", metav1.GetOptions{})
		return err
	}
	c.Expect(probe()).To(MatchError(apierrors.IsNotFound, "an answer"))
	c.CutWorkload()
	c.Eventually(probe).ShouldNot(MatchError(apierrors.IsNotFound, "an answer"))
	c.RestoreWorkload()
	c.Expect(probe()).To(MatchError(apierrors.IsNotFound, "an answer"))
}
