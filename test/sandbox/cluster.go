package sandbox

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

// BootstrapData holds no join token, so a VM that has it always joins.
const BootstrapData = "#cloud-config\nruncmd:\n- echo plain-bootstrap-data-of-the-sandbox\n"

// Cluster is a Cluster API cluster whose VMs join the sandbox's workload API server.
type Cluster struct {
	Namespace, Name string
	// Project is a project of the simulator, which ComputeURL reaches.
	Project, ComputeURL string
	// Kubeconfig is how controllers reach the workload API server.
	Kubeconfig []byte
}

// Demo names the cluster that every sandbox starts with.
var Demo = Cluster{Namespace: metav1.NamespaceDefault, Name: "demo", Project: gcesim.DemoProject}

// ClusterObjects are the objects of a cluster, all named after it.
type ClusterObjects struct {
	Cluster    *clusterv1.Cluster
	GCPCluster *infrav1.GCPCluster
}

// BootstrapSecret names the Secret that holds BootstrapData.
func (c Cluster) BootstrapSecret() string { return c.Name + "-bootstrap" }

// Image returns the path of an image in the cluster's project.
func (c Cluster) Image(name string) string {
	return "projects/" + c.Project + "/global/images/" + name
}

func (c Cluster) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: c.Namespace, Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: c.Name}}
}

// Secret returns a Secret as Cluster API's controllers expect one.
func (c Cluster) Secret(name string, value []byte) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: c.meta(name), Type: clusterv1.ClusterSecretType, Data: map[string][]byte{secret.KubeconfigDataName: value}}
}

// Objects describes a cluster on the project's default network, which needs no write to Compute.
func (c Cluster) Objects() ClusterObjects {
	return ClusterObjects{
		Cluster: &clusterv1.Cluster{ObjectMeta: c.meta(c.Name), Spec: clusterv1.ClusterSpec{
			InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: infrav1.GroupVersion.Group, Kind: "GCPCluster", Name: c.Name},
			ControlPlaneRef:   clusterv1.ContractVersionedObjectReference{APIGroup: controlPlaneKind.Group, Kind: controlPlaneKind.Kind, Name: c.Name},
		}},
		GCPCluster: &infrav1.GCPCluster{ObjectMeta: c.meta(c.Name), Spec: infrav1.GCPClusterSpec{
			Project: c.Project, Region: gcesim.Region,
			// The address only goes into bootstrap data; nothing dials it.
			ControlPlaneEndpoint: infrav1.APIEndpoint{Host: "127.0.0.1", Port: 6443},
			Network:              infrav1.NetworkSpec{Name: "default", Firewall: infrav1.FirewallSpec{DefaultRulesManagement: infrav1.RulesManagementUnmanaged}},
			LoadBalancer:         infrav1.LoadBalancerSpec{LoadBalancerType: infrav1.LoadBalancerNone},
			ServiceEndpoints:     &infrav1.ServiceEndpoints{Compute: c.ComputeURL},
		}},
	}
}

// CreateSecrets makes the kubeconfig and CA Secrets that a control plane provider would.
func (c Cluster) CreateSecrets(ctx context.Context, management client.Client) error {
	ca := &secret.Certificate{Purpose: secret.ClusterCA}
	if err := ca.Generate(); err != nil {
		return err
	}
	caSecret := ca.AsSecret(client.ObjectKey{Namespace: c.Namespace, Name: c.Name}, metav1.OwnerReference{})
	caSecret.OwnerReferences = nil
	return CreateAll(ctx, management, caSecret, c.Secret(secret.Name(c.Name, secret.Kubeconfig), c.Kubeconfig))
}

// Provision creates the objects, the Secrets and a stub control plane, and waits until core reaches the workload cluster.
func (c Cluster) Provision(ctx context.Context, management client.Client, objects ClusterObjects) error {
	// Core retries a connection only after 30 s, so the kubeconfig comes first.
	if err := c.CreateSecrets(ctx, management); err != nil {
		return err
	}
	controlPlane, cluster := ControlPlane(c.Namespace, c.Name), objects.Cluster
	controlPlane.Object["spec"] = map[string]any{"version": gcesim.DefaultKubeletVersion}
	if err := CreateAll(ctx, management, controlPlane, objects.GCPCluster, cluster); err != nil {
		return err
	}
	// Its owner makes clusterctl move take the Secret along.
	bootstrap := c.Secret(c.BootstrapSecret(), []byte(BootstrapData))
	if err := controllerutil.SetOwnerReference(cluster, bootstrap, Scheme); err != nil {
		return err
	}
	if err := CreateAll(ctx, management, bootstrap); err != nil {
		return err
	}
	if err := wait.PollUntilContextTimeout(ctx, pollInterval, startTimeout, true, func(ctx context.Context) (bool, error) {
		err := management.Get(ctx, client.ObjectKeyFromObject(cluster), cluster)
		return conditions.IsTrue(cluster, clusterv1.ClusterControlPlaneInitializedCondition) &&
			conditions.IsTrue(cluster, clusterv1.ClusterRemoteConnectionProbeCondition), err
	}); err != nil {
		return fmt.Errorf("waiting for Cluster %s/%s: %w: %s", c.Namespace, c.Name, err, conditions.GetMessage(cluster, clusterv1.AvailableCondition))
	}
	return nil
}

// CreateAll creates objects in order.
func CreateAll(ctx context.Context, c client.Client, objects ...client.Object) error {
	for _, object := range objects {
		if err := c.Create(ctx, object); err != nil {
			return fmt.Errorf("creating %T %s: %w", object, object.GetName(), err)
		}
	}
	return nil
}
