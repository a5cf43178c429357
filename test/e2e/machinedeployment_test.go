package e2e

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
	"github.com/capg-pools/capg-pools/test/sandbox"
)

func machineTemplate(c *harness.Cluster, image string) *infrav1.GCPMachineTemplate {
	template := &infrav1.GCPMachineTemplate{ObjectMeta: metav1.ObjectMeta{Name: image}}
	template.Spec.Template.Spec.VMSpec = infrav1.VMSpec{InstanceType: "e2-medium", Image: c.Image(image)}
	return template
}

// machineDeployment uses the template of node-v1, and puts labels on its Machines and GCPMachines.
func machineDeployment(c *harness.Cluster, name string, replicas int32, labels map[string]string) *clusterv1.MachineDeployment {
	return &clusterv1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: clusterv1.MachineDeploymentSpec{
		ClusterName: c.Name, Replicas: &replicas,
		Template: clusterv1.MachineTemplateSpec{ObjectMeta: clusterv1.ObjectMeta{Labels: labels}, Spec: clusterv1.MachineSpec{
			ClusterName: c.Name, Version: gcesim.DefaultKubeletVersion,
			Bootstrap:         clusterv1.Bootstrap{DataSecretName: new(c.BootstrapSecret())},
			InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: infrav1.GroupVersion.Group, Kind: "GCPMachineTemplate", Name: "node-v1"},
		}},
	}}
}

func TestMachineDeploymentComesRollsAndGoes(t *testing.T) {
	c := harness.NewCluster(t)
	deployment := machineDeployment(c, "workers", 2, nil)
	c.Must(sandbox.CreateAll(c.Ctx, c.Management, machineTemplate(c, "node-v1"), machineTemplate(c, "node-v2"), deployment))
	waitAvailable := func(image string) {
		c.Eventually(func(g Gomega) {
			g.Expect(c.Cloud().VMs).To(And(HaveLen(2), HaveEach(HaveField("Image", HaveSuffix(image)))))
			g.Expect(harness.Get[clusterv1.MachineDeployment](c, deployment.Name).Status).To(And(
				HaveField("Replicas", HaveValue(BeEquivalentTo(2))), HaveField("AvailableReplicas", HaveValue(BeEquivalentTo(2)))))
		}).Should(Succeed())
	}
	waitAvailable("node-v1")

	harness.Edit(c, deployment.Name, func(d *clusterv1.MachineDeployment) { d.Spec.Template.Spec.InfrastructureRef.Name = "node-v2" })
	waitAvailable("node-v2")
	c.Expect(c.Calls("compute.instances.insert")).To(HaveLen(4))

	c.Must(c.Management.Delete(c.Ctx, deployment))
	c.Eventually(func() []gcesim.VM { return c.Cloud().VMs }).Should(BeEmpty())
}
