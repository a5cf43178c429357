package e2e

import (
	"path/filepath"
	"testing"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/internal/names"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

const foreignZone = gcesim.Region + "-a"

func makeForeignTemplate(c *harness.Cluster, name string) {
	c.Await(harness.Google(c, compute.NewInstanceTemplatesRESTClient).Insert(c.Ctx, &computepb.InsertInstanceTemplateRequest{
		Project: c.Project, InstanceTemplateResource: &computepb.InstanceTemplate{Name: &name, Properties: &computepb.InstanceProperties{
			MachineType:       new("n2-standard-2"),
			Labels:            map[string]string{"capg-cluster-" + c.Name: "owned", "capg-role": "node"},
			NetworkInterfaces: []*computepb.NetworkInterface{{Network: new("global/networks/default")}},
			Disks: []*computepb.AttachedDisk{{
				Boot: new(true), AutoDelete: new(true), InitializeParams: &computepb.AttachedDiskInitializeParams{SourceImage: new(c.Image("node-v3"))},
			}},
		}},
	}))
}

// makeForeignGroup makes a group as CAPG would, and returns its one VM once that has a Node.
func makeForeignGroup(c *harness.Cluster, name string) gcesim.VM {
	makeForeignTemplate(c, "theirs")
	c.Await(harness.Google(c, compute.NewInstanceGroupManagersRESTClient).Insert(c.Ctx, &computepb.InsertInstanceGroupManagerRequest{
		Project: c.Project, Zone: foreignZone, InstanceGroupManagerResource: &computepb.InstanceGroupManager{
			// All tests' Nodes share one API server.
			Name: &name, BaseInstanceName: &c.Project, InstanceTemplate: new("global/instanceTemplates/theirs"), TargetSize: new(int32(1)),
		},
	}))
	c.Eventually(c.Cloud).Should(HaveField("VMs", ConsistOf(HaveField("Status", "RUNNING"))))
	vm := c.Cloud().VMs[0]
	c.Eventually(c.Workload.Get).WithArguments(c.Ctx, client.ObjectKey{Name: vm.Name}, &corev1.Node{}).Should(Succeed())
	return vm
}

func TestGroupWithOurNameButNotOurMarkIsReportedAndLeftAlone(t *testing.T) {
	c := harness.NewCluster(t)
	name := names.Pool{Namespace: c.Namespace, Cluster: c.Name, Name: "workers"}.Group(foreignZone)
	theirs := makeForeignGroup(c, name)
	before := c.Cloud()

	pool := c.CreatePool("workers", 2, harness.InZones("a", "b"))
	pool.WaitReason(expv1.ReadyCondition, expv1.ForeignResourceReason, name, foreignZone)
	c.Eventually(pool.Get).Should(HaveField("Status.ReadyReplicas", BeEquivalentTo(2)))
	c.Expect(pool.State().PoolMachines).To(And(HaveLen(2), HaveEach(HaveField("Spec.Zone", gcesim.Region+"-b"))))
	c.Expect(pool.Get().Spec.ProviderIDList).NotTo(ContainElement(theirs.ProviderID()))

	pool.Delete()
	c.Eventually(pool.State).Should(HaveField("GCPMachinePool.Name", ""))
	after := c.Cloud()
	c.Expect(after.Resources).To(Equal(before.Resources))
	c.Expect(after.Groups).To(Equal(before.Groups))
	c.Expect(after.VMs).To(Equal(before.VMs))
}

func TestTemplateWithOurNameButNotOurMarkIsReportedAndLeftAlone(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.InZones("a"))
	// A template's name follows from its content, so going back to node-v1 will ask for this one again.
	wanted := pool.Groups()[0].Template
	first := pool.VMNames()
	pool.SetImage("node-v2")
	pool.WaitReplaced(first...)
	c.Eventually(pool.Templates).ShouldNot(ContainElement(wanted))
	second := pool.VMNames()

	bystander := wanted + "-copy"
	makeForeignTemplate(c, wanted)
	makeForeignTemplate(c, bystander)
	pool.SetImage("node-v1")
	pool.WaitReason(expv1.ReadyCondition, expv1.ForeignResourceReason, wanted)
	c.Consistently(pool.VMNames).WithTimeout(harness.PollInterval).Should(Equal(second))
	c.Expect(pool.Groups()).NotTo(ContainElement(HaveField("Template", wanted)))

	c.Await(harness.Google(c, compute.NewInstanceTemplatesRESTClient).Delete(c.Ctx,
		&computepb.DeleteInstanceTemplateRequest{Project: c.Project, InstanceTemplate: wanted}))
	pool.WaitReplaced(second...)
	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v1": 1}))

	pool.Delete()
	pool.WaitGone()
	c.Expect(c.Cloud().Templates).To(ConsistOf(bystander))
}

func TestAbandonedVMIsDeletedOnlyIfItHasOurMark(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.InZones("a"), harness.ExternallyManaged())
	ours, group := pool.VMNames()[0], pool.Groups()[0]
	groups := harness.Google(c, compute.NewInstanceGroupManagersRESTClient)

	// The pause keeps the provider from putting its own template back too soon.
	c.SetPaused(true)
	pool.WaitReason(clusterv1.PausedCondition, clusterv1.PausedReason)
	makeForeignTemplate(c, "theirs")
	c.Await(groups.SetInstanceTemplate(c.Ctx, &computepb.SetInstanceTemplateInstanceGroupManagerRequest{
		Project: c.Project, Zone: group.Zone, InstanceGroupManager: group.Name,
		InstanceGroupManagersSetInstanceTemplateRequestResource: &computepb.InstanceGroupManagersSetInstanceTemplateRequest{
			InstanceTemplate: new("global/instanceTemplates/theirs"),
		},
	}))
	theirs := c.AutoscalerAdd(group, 1)[0]
	c.Eventually(pool.VMs).Should(And(HaveLen(2), HaveEach(HaveField("Status", "RUNNING"))))
	c.SetPaused(false)
	c.Eventually(pool.State).Should(HaveField("Machines", HaveLen(2)))
	pool.WaitSteady()

	c.Await(groups.AbandonInstances(c.Ctx, &computepb.AbandonInstancesInstanceGroupManagerRequest{
		Project: c.Project, Zone: group.Zone, InstanceGroupManager: group.Name,
		InstanceGroupManagersAbandonInstancesRequestResource: &computepb.InstanceGroupManagersAbandonInstancesRequest{
			Instances: []string{"zones/" + group.Zone + "/instances/" + ours, "zones/" + group.Zone + "/instances/" + theirs},
		},
	}))
	pool.Delete()

	c.Eventually(pool.State).Should(HaveField("GCPMachinePool.Name", ""))
	c.Expect(c.Cloud().VMs).To(ConsistOf(And(HaveField("Name", theirs), HaveField("Status", "RUNNING"))))
	c.Expect(c.Events()).To(ContainElement(And(ContainSubstring(theirs), ContainSubstring("left running"))))
}

func TestRunningPoolThatCAPGMadeIsReportedAndLeftAlone(t *testing.T) {
	c := harness.NewCluster(t)
	theirs := makeForeignGroup(c, c.Name+"-workers")
	before := c.Cloud()

	// These are the objects as CAPG leaves them.
	pool := c.Pool("workers")
	machinePool, infra := pool.Objects(1)
	infra.Finalizers, infra.Spec.ProviderIDList = []string{expv1.MachinePoolFinalizer}, []string{theirs.ProviderID()}
	c.Must(c.Management.Create(c.Ctx, infra))
	c.Must(c.Management.Status().Patch(c.Ctx, infra, client.RawPatch(types.MergePatchType, []byte(`{"status":{"ready":true,"replicas":1}}`))))
	c.Must(c.Management.Create(c.Ctx, machinePool))

	pool.WaitReason(expv1.ReadyCondition, expv1.ForeignInstancesReason, theirs.Name)
	pool.SetImage("node-v2")
	pool.Scale(2)
	c.Consistently(pool.State).Should(And(
		HaveField("GCPMachinePool.Spec.ProviderIDList", ConsistOf(theirs.ProviderID())),
		HaveField("GCPMachinePool.Status.Replicas", BeEquivalentTo(1)),
		HaveField("PoolMachines", BeEmpty())))
	c.Expect(c.Node(theirs.Name).Spec).To(And(HaveField("Unschedulable", false), HaveField("Taints", BeEmpty())))

	pool.Delete()
	pool.WaitGone()
	c.Expect(c.Calls("*")).NotTo(ContainElement(HaveField("Write", true)))
	c.Expect(c.Cloud().VMs).To(Equal(before.VMs))
	c.Expect(c.Events()).To(ContainElement(ContainSubstring("they are left running")))
}

func TestBothExistingSpellingsOfAPoolGiveRunningVMs(t *testing.T) {
	c := harness.NewCluster(t)
	for _, file := range []string{"pool-capg.yaml", "pool-fork.yaml"} {
		output, code := c.Kubectl("", "apply", "--validate=strict", "-f", filepath.Join("testdata", file))
		c.Expect(code).To(BeZero(), output)
	}
	capg, fork := c.Pool("capg"), c.Pool("fork")
	capg.WaitSettled()
	fork.WaitSettled()

	c.Expect(capg.VMs()).To(ConsistOf(And(
		HaveField("Status", "RUNNING"), HaveField("Zone", "us-central1-b"), HaveField("Image", "node-v1"), HaveField("Spot", true),
		HaveField("ExternalIP", ""), HaveField("Labels", HaveKeyWithValue("team", "red")))))
	c.Expect(fork.VMs()).To(ConsistOf(And(
		HaveField("Status", "RUNNING"), HaveField("Zone", "us-central1-c"), HaveField("Image", "node-v3"), HaveField("MachineType", "n2-standard-4"),
		HaveField("ExternalIP", Not(BeEmpty())), HaveField("Labels", HaveKeyWithValue("team", "blue")))))
	c.Expect(fork.State().Machines).To(ConsistOf(HaveField("Spec.Deletion.NodeDrainTimeoutSeconds", HaveValue(BeEquivalentTo(300)))))
}
