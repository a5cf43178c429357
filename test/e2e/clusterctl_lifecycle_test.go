package e2e

import (
	"fmt"
	"path"
	"strings"
	"testing"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
	"github.com/capg-pools/capg-pools/test/sandbox"
)

// kubeadmControlPlane stands in for the controller of that kind, which needs a real etcd on its Nodes.
type kubeadmControlPlane struct {
	c *harness.Cluster
	// object is unstructured because the sandbox's scheme lacks the kind.
	object unstructured.Unstructured
}

// initControlPlane starts the first Machine of the Cluster's KubeadmControlPlane, and reports it initialized.
func initControlPlane(c *harness.Cluster) *kubeadmControlPlane {
	k := &kubeadmControlPlane{c: c}
	c.Eventually(func() *bool {
		cluster := harness.Get[clusterv1.Cluster](c, c.Name)
		k.object.SetName(cluster.Spec.ControlPlaneRef.Name)
		return cluster.Status.Initialization.InfrastructureProvisioned
	}).Should(HaveValue(BeTrue()))
	k.object.SetGroupVersionKind(controlplanev1.GroupVersion.WithKind("KubeadmControlPlane"))

	c.Must(secret.NewCertificatesForInitialControlPlane(&bootstrapv1.ClusterConfiguration{}).
		LookupOrGenerate(c.Ctx, c.Management, client.ObjectKey{Namespace: c.Namespace, Name: c.Name}, k.owner()))
	first := k.addMachine("a")
	c.Eventually(func() string { return harness.Get[clusterv1.Machine](c, first).Spec.ProviderID }).ShouldNot(BeEmpty())
	k.reportVersion()
	return k
}

func (k *kubeadmControlPlane) spec() controlplanev1.KubeadmControlPlaneSpec {
	var typed controlplanev1.KubeadmControlPlane
	k.c.Must(k.c.Management.Get(k.c.Ctx, client.ObjectKeyFromObject(&k.object), &k.object))
	k.c.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(k.object.Object, &typed))
	return typed.Spec
}

func (k *kubeadmControlPlane) owner() metav1.OwnerReference {
	k.spec()
	return *metav1.NewControllerRef(&k.object, k.object.GroupVersionKind())
}

// reportVersion says that the control plane runs the version in its spec.
func (k *kubeadmControlPlane) reportVersion() {
	status := fmt.Appendf(nil, `{"status":{"version":%q,"initialization":{"controlPlaneInitialized":true}}}`, k.spec().Version)
	k.c.Must(k.c.Management.Status().Patch(k.c.Ctx, &k.object, client.RawPatch(types.MergePatchType, status)))
}

// addMachine makes a Machine from the control plane's templates, in the zone with this suffix.
func (k *kubeadmControlPlane) addMachine(zone string) (name string) {
	c, spec := k.c, k.spec()
	// All tests' Nodes share one API server.
	name = c.Namespace + "-" + zone
	meta := func(owners ...metav1.OwnerReference) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, OwnerReferences: owners,
			Labels: map[string]string{clusterv1.ClusterNameLabel: c.Name, clusterv1.MachineControlPlaneLabel: ""}}
	}
	template := harness.Get[infrav1.GCPMachineTemplate](c, spec.MachineTemplate.Spec.InfrastructureRef.Name)
	c.Must(sandbox.CreateAll(c.Ctx, c.Management,
		&infrav1.GCPMachine{ObjectMeta: meta(), Spec: template.Spec.Template.Spec},
		&bootstrapv1.KubeadmConfig{ObjectMeta: meta(), Spec: spec.KubeadmConfigSpec},
		&clusterv1.Machine{ObjectMeta: meta(k.owner()), Spec: clusterv1.MachineSpec{
			ClusterName: c.Name, Version: spec.Version, FailureDomain: gcesim.Region + "-" + zone,
			Bootstrap: clusterv1.Bootstrap{
				ConfigRef: clusterv1.ContractVersionedObjectReference{APIGroup: bootstrapv1.GroupVersion.Group, Kind: "KubeadmConfig", Name: name},
			},
			InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: infrav1.GroupVersion.Group, Kind: "GCPMachine", Name: name},
		}}))
	return name
}

func apiServerBackends(c *harness.Cluster) (names []string) {
	groups := harness.Google(c, compute.NewInstanceGroupsRESTClient)
	for zone, group := range harness.Get[infrav1.GCPCluster](c, c.Name).Status.Network.APIServerInstanceGroups {
		request := &computepb.ListInstancesInstanceGroupsRequest{
			Project: c.Project, Zone: zone, InstanceGroup: path.Base(group),
			InstanceGroupsListInstancesRequestResource: &computepb.InstanceGroupsListInstancesRequest{},
		}
		for member, err := range groups.ListInstances(c.Ctx, request).All() {
			c.Must(err)
			names = append(names, path.Base(member.GetInstance()))
		}
	}
	return names
}

func TestWholeClusterComesAndGoes(t *testing.T) {
	c := harness.NewCluster(t, harness.WithoutCluster())
	r := makeRelease(t, c).withRequiredVariables()
	r.createCluster("")
	second := initControlPlane(c).addMachine("b")
	pool := c.Pool(c.Name + "-workers")
	pool.WaitSettled()

	c.Eventually(func() []string { return apiServerBackends(c) }).Should(ConsistOf(c.Namespace+"-a", second))
	c.Eventually(func() string { return harness.Get[clusterv1.Machine](c, second).Status.NodeRef.Name }).Should(Equal(second))
	c.Expect(c.Cloud().Resources).To(ContainElements(
		"global/networks/test", "regions/us-central1/routers/test-router", "global/forwardingRules/test-apiserver"))
	c.Expect(c.Cloud().VMs).To(HaveLen(4))
	instances := harness.Google(c, compute.NewInstancesRESTClient)
	for _, vm := range c.Cloud().VMs {
		instance, err := instances.Get(c.Ctx, &computepb.GetInstanceRequest{Project: c.Project, Zone: vm.Zone, Instance: vm.Name})
		c.Must(err)
		metadata := instance.GetMetadata().String()
		c.Expect(metadata).To(ContainSubstring("cloud-provider"))
		c.Expect(strings.Contains(metadata, expv1.StartupTaint)).To(Equal(vm.Group != ""), "only pool VMs register the start-up taint")
	}
	c.Eventually(pool.Nodes).Should(HaveEach(HaveField("Spec.Taints", BeEmpty())))
	c.Eventually(c.Workload.Get).WithArguments(c.Ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "cloud-controller-manager"},
		&corev1.ServiceAccount{}).Should(Succeed())

	tree := r.clusterctl("describe", "cluster", c.Name, "--namespace", c.Namespace, "--grouping=false", "--echo")
	for kind, name := range map[string]string{"GCPCluster": c.Name, "GCPMachine": second, "GCPMachinePool": pool.Name, "Machine": pool.VMNames()[0]} {
		c.Expect(tree).To(ContainSubstring("─%s %s/%s", kind, c.Namespace, name))
	}

	c.Must(c.Management.Delete(c.Ctx, harness.Get[clusterv1.Cluster](c, c.Name)))
	c.Eventually(func() []string { return c.Cloud().Resources }).Should(BeEmpty())
}

func TestClusterClassUpgradeRollsThePool(t *testing.T) {
	c := harness.NewCluster(t, harness.WithoutCluster())
	makeRelease(t, c).withRequiredVariables().createCluster("topology")
	controlPlane := initControlPlane(c)
	var pools clusterv1.MachinePoolList
	c.Eventually(func() ([]clusterv1.MachinePool, error) {
		err := c.Management.List(c.Ctx, &pools)
		return pools.Items, err
	}).Should(HaveLen(1))
	pool := c.Pool(pools.Items[0].Name)
	pool.WaitSettled()
	old := pool.VMNames()

	const version = "v1.35.0"
	c.Must(c.Sim.PublishImage(c.Ctx, gcesim.Image{Name: "upgraded", KubeletVersion: version}))
	harness.Edit(c, c.Name, func(cluster *clusterv1.Cluster) {
		cluster.Spec.Topology.Version = version
		for i, variable := range cluster.Spec.Topology.Variables {
			if variable.Name == "image" {
				cluster.Spec.Topology.Variables[i].Value = apiextensionsv1.JSON{Raw: fmt.Appendf(nil, "%q", c.Image("upgraded"))}
			}
		}
	})
	c.Eventually(controlPlane.spec).Should(HaveField("Version", version))
	c.Consistently(pool.VMNames).WithTimeout(harness.PollInterval).Should(Equal(old), "workers must wait for the control plane")

	controlPlane.reportVersion()
	pool.WaitReplaced(old...)
	c.Expect(pool.Nodes()).To(And(HaveLen(2), HaveEach(HaveField("Status.NodeInfo.KubeletVersion", version))))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(4), "the image and the version must arrive in one rollout")
}
