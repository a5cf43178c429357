package harness

import (
	"fmt"
	"strings"

	"github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/gcesim"
	"github.com/capg-pools/capg-pools/test/sandbox"
)

// dumpLines bounds each part of a dump.
const dumpLines = 60

// finish deletes the pools and then the cluster, checks that nothing is left, and judges the whole run.
func (c *Cluster) finish() {
	defer c.discard()
	defer func() {
		c.CheckPromises()
		if c.t.Failed() {
			c.dump()
		}
	}()
	if c.t.Failed() {
		return
	}
	c.Metrics()
	c.lift()
	// Core would make the pools of a topology again.
	var clusters clusterv1.ClusterList
	c.Must(c.Management.List(c.Ctx, &clusters))
	if len(clusters.Items) == 0 || !clusters.Items[0].Spec.Topology.IsDefined() {
		c.Must(c.Management.DeleteAllOf(c.Ctx, &clusterv1.MachinePool{}))
		c.waitGone(&clusterv1.MachinePoolList{})
		c.Must(c.Management.DeleteAllOf(c.Ctx, &expv1.GCPMachinePool{}))
		c.waitGone(&expv1.GCPMachinePoolList{}, &expv1.GCPMachinePoolMachineList{})
	}
	c.Must(c.Management.DeleteAllOf(c.Ctx, &clusterv1.Cluster{}))
	c.waitGone(&clusterv1.ClusterList{}, &clusterv1.MachineList{}, &infrav1.GCPClusterList{}, &infrav1.GCPMachineList{},
		&expv1.GCPMachinePoolList{}, &expv1.GCPMachinePoolMachineList{})
	c.Expect(c.Observer.Leftovers(c.Ctx)).To(gomega.BeEmpty(), "what the provider left in Compute")
}

// lift removes whatever the test put in the way of deletion.
func (c *Cluster) lift() {
	c.RestoreWorkload()
	c.Must(c.Sim.ClearFaults(c.Ctx))
	c.Must(client.IgnoreNotFound(update(c.Ctx, c.Management, client.ObjectKey{Name: c.Name}, func(cluster *clusterv1.Cluster) {
		cluster.Spec.Paused = nil
	})))
	for _, kind := range []client.Object{&policyv1.PodDisruptionBudget{}, &appsv1.Deployment{}, &appsv1.ReplicaSet{}, &corev1.Pod{}} {
		c.Must(c.Workload.DeleteAllOf(c.Ctx, kind, client.InNamespace(c.Namespace)))
	}
}

// discard starts deleting what is left, so that a failed test does not burden the others.
func (c *Cluster) discard() {
	c.lift()
	c.Must(c.Management.DeleteAllOf(c.Ctx, &clusterv1.Cluster{}))
	c.Must(c.Workload.DeleteAllOf(c.Ctx, &corev1.Node{}, client.MatchingLabels{sandbox.ProjectLabel: c.Project}))
	for _, server := range []client.Client{c.Management, c.Workload} {
		c.Must(client.IgnoreNotFound(server.Delete(c.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}})))
	}
}

func (c *Cluster) waitGone(lists ...client.ObjectList) {
	c.t.Helper()
	c.Eventually(func() []string { return c.describe(lists...) }).Should(gomega.BeEmpty(), "objects that should be gone")
}

// describe gives a line for each object of the management cluster.
func (c *Cluster) describe(lists ...client.ObjectList) (lines []string) {
	for _, list := range lists {
		c.Must(c.Management.List(c.Ctx, list))
		c.Must(meta.EachListItem(list, func(item runtime.Object) error {
			object := item.(client.Object)
			var details string
			switch o := object.(type) {
			case *clusterv1.Machine:
				details = fmt.Sprintf("%s available=%t %s %s", o.Status.Phase, conditions.IsTrue(o, clusterv1.MachineAvailableCondition),
					conditions.GetMessage(o, clusterv1.MachineReadyCondition), conditions.GetMessage(o, clusterv1.MachineDeletingCondition))
			case *clusterv1.MachinePool:
				details = fmt.Sprintf("%s replicas=%d ids=%v", o.Status.Phase, *o.Spec.Replicas, o.Spec.ProviderIDList)
			case *expv1.GCPMachinePoolMachine:
				details = fmt.Sprintf("%s revision=%d drift=%v intent=%+v %s", o.Status.Step, o.Status.Revision, o.Status.Drift, o.Spec.Intent,
					sandbox.DescribeConditions(o.Status.Conditions))
			case *clusterv1.Cluster:
				details = o.Status.Phase + " " + conditions.GetMessage(o, clusterv1.ClusterDeletingCondition)
			case conditions.Getter:
				details = sandbox.DescribeConditions(o.GetConditions())
			}
			lines = append(lines, fmt.Sprintf("%T %s deleting=%t %s", object, object.GetName(), object.GetDeletionTimestamp() != nil, details))
			return nil
		}))
	}
	return lines
}

func (c *Cluster) dump() {
	var journal []string
	for _, e := range c.Journal() {
		at := e.Time.Format("15:04:05.000")
		if e.Kind == gcesim.KindVM {
			journal = append(journal, fmt.Sprintf("%s %s %s %v", at, e.Name, e.Event, e.Pods))
		} else if e.Write || e.Error != "" {
			journal = append(journal, fmt.Sprintf("%s %s %s %v %d %s", at, e.Method, e.Resource, e.Instances, e.Status, e.Error))
		}
	}
	c.logPart("pools of "+c.Namespace, c.describe(&clusterv1.ClusterList{}, &infrav1.GCPClusterList{}, &clusterv1.MachinePoolList{}, &expv1.GCPMachinePoolList{}))
	c.logPart("machines", c.describe(&clusterv1.MachineList{}, &infrav1.GCPMachineList{}, &expv1.GCPMachinePoolMachineList{}))
	c.logPart("Compute writes, errors and VM events", journal)
	c.logPart("events", c.Events())
	c.logPart(c.Env.ManagerLog, c.ManagerLog())
}

func (c *Cluster) logPart(title string, lines []string) {
	shown := lines[max(0, len(lines)-dumpLines):]
	c.t.Logf("--- %s (last %d of %d)\n%s", title, len(shown), len(lines), strings.Join(shown, "\n"))
}
