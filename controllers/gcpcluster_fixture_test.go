package controllers

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	"github.com/capg-pools/capg-pools/cloud/gce"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

const clusterRegion = "us-central1"

// clusterFixture is a Cluster and a GCPCluster named demo, in a namespace and a project of their own.
type clusterFixture struct {
	*WithT
	ctx     context.Context
	project string
	sim     *gcesim.Client
	// compute stands for someone who works in the project by hand.
	compute *gce.Clients

	cluster    *clusterv1.Cluster
	gcpCluster *infrav1.GCPCluster
}

func newClusterFixture(t *testing.T) *clusterFixture {
	t.Helper()
	project := newProject(t)
	meta := metav1.ObjectMeta{Namespace: project, Name: "demo"}
	f := &clusterFixture{
		WithT: NewWithT(t), ctx: t.Context(), project: project, sim: sim.Client().Project(project),
		cluster: &clusterv1.Cluster{ObjectMeta: meta, Spec: clusterv1.ClusterSpec{
			InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: infrav1.GroupVersion.Group, Kind: "GCPCluster", Name: meta.Name},
		}},
		gcpCluster: &infrav1.GCPCluster{ObjectMeta: meta, Spec: infrav1.GCPClusterSpec{Project: project, Region: clusterRegion}},
	}
	var err error
	f.compute, err = factory.For(f.ctx, f.gcpCluster)
	f.Expect(err).NotTo(HaveOccurred())
	return f
}

// withoutLoadBalancer leaves a cluster with two things to keep: a firewall rule, and its network if that is new.
func withoutLoadBalancer(spec *infrav1.GCPClusterSpec) {
	spec.LoadBalancer.LoadBalancerType = infrav1.LoadBalancerNone
}

// create stores both objects, and links them as Cluster API's core would.
func (f *clusterFixture) create(edits ...func(*infrav1.GCPClusterSpec)) {
	for _, edit := range edits {
		edit(&f.gcpCluster.Spec)
	}
	f.Expect(k8s.Create(f.ctx, f.cluster)).To(Succeed())
	f.gcpCluster.Labels = map[string]string{clusterv1.ClusterNameLabel: f.cluster.Name}
	f.gcpCluster.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(f.cluster, clusterv1.GroupVersion.WithKind("Cluster"))}
	f.Expect(k8s.Create(f.ctx, f.gcpCluster)).To(Succeed())
}

func (f *clusterFixture) refresh() error {
	latest := &infrav1.GCPCluster{}
	err := k8s.Get(f.ctx, client.ObjectKeyFromObject(f.gcpCluster), latest)
	if err == nil {
		f.gcpCluster = latest
	}
	return err
}

func (f *clusterFixture) tryUpdate(edit func(*infrav1.GCPCluster)) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 100, Duration: 10 * time.Millisecond}, func() error {
		if err := f.refresh(); err != nil {
			return err
		}
		edit(f.gcpCluster)
		return k8s.Update(f.ctx, f.gcpCluster)
	})
}

func (f *clusterFixture) update(edit func(*infrav1.GCPClusterSpec)) {
	f.Expect(f.tryUpdate(func(c *infrav1.GCPCluster) { edit(&c.Spec) })).To(Succeed())
}

// resync causes a pass, as the sync period would.
func (f *clusterFixture) resync() {
	f.Expect(f.tryUpdate(func(c *infrav1.GCPCluster) {
		metav1.SetMetaDataAnnotation(&c.ObjectMeta, "resync", strconv.Quote(c.ResourceVersion))
	})).To(Succeed())
}

// await waits for a condition about the current spec.
func (f *clusterFixture) await(conditionType, reason string, messageParts ...string) {
	f.EventuallyWithOffset(1, func(g Gomega) {
		g.Expect(f.refresh()).To(Succeed())
		condition := conditions.Get(f.gcpCluster, conditionType)
		g.Expect(condition).NotTo(BeNil())
		g.Expect(condition.Reason).To(Equal(reason), condition.Message)
		g.Expect(condition.ObservedGeneration).To(Equal(f.gcpCluster.Generation))
		for _, part := range messageParts {
			g.Expect(condition.Message).To(ContainSubstring(part))
		}
	}).Should(Succeed())
}

func (f *clusterFixture) awaitReady() {
	f.await(clusterv1.ReadyCondition, clusterv1.ReadyReason)
}

func (f *clusterFixture) awaitGone() {
	f.EventuallyWithOffset(1, f.refresh).Should(MatchError(apierrors.IsNotFound, "IsNotFound"),
		func() string { return conditions.GetMessage(f.gcpCluster, clusterv1.DeletingCondition) })
}

func (f *clusterFixture) delete() {
	f.Expect(k8s.Delete(f.ctx, f.gcpCluster)).To(Succeed())
}

// resources returns the path of everything that was created in the project.
func (f *clusterFixture) resources() []string {
	state, err := f.sim.State(f.ctx)
	f.Expect(err).NotTo(HaveOccurred())
	return state.Resources
}

func (f *clusterFixture) requests(match func(gcesim.Entry) bool) []gcesim.Entry {
	entries, err := f.sim.Journal(f.ctx, 0)
	f.Expect(err).NotTo(HaveOccurred())
	return slices.DeleteFunc(entries, func(e gcesim.Entry) bool { return e.Kind != gcesim.KindRequest || !match(e) })
}

func (f *clusterFixture) writes() []gcesim.Entry {
	return f.requests(func(e gcesim.Entry) bool { return e.Write })
}

// completePass returns once a pass that began after the call has ended.
func (f *clusterFixture) completePass() {
	// Each pass starts by reading the region, and two passes never overlap.
	started := func() int {
		return len(f.requests(func(e gcesim.Entry) bool { return e.Method == "compute.regions.get" }))
	}
	for range 2 {
		before := started()
		f.resync()
		f.Eventually(started).Should(BeNumerically(">", before))
	}
}

// expectRest checks that a pass writes nothing, to Compute Engine or to the GCPCluster.
func (f *clusterFixture) expectRest() {
	f.awaitReady()
	writes, before := f.writes(), f.gcpCluster.DeepCopy()
	f.completePass()
	f.Expect(f.refresh()).To(Succeed())
	f.ExpectWithOffset(1, f.writes()[len(writes):]).To(BeEmpty())
	f.ExpectWithOffset(1, f.gcpCluster.Status).To(Equal(before.Status))
	f.ExpectWithOffset(1, f.gcpCluster.Generation).To(Equal(before.Generation))
}

// byHand waits for a write that the test makes behind the provider's back.
func (f *clusterFixture) byHand(op *compute.Operation, err error) {
	started, err := gce.Started(op, err)
	f.ExpectWithOffset(1, err).NotTo(HaveOccurred())
	f.EventuallyWithOffset(1, func() error {
		done, err := f.compute.Poll(f.ctx, started)
		switch {
		case err != nil:
			return StopTrying("the operation failed").Wrap(err)
		case !done:
			return errors.New("the operation is still running")
		}
		return nil
	}).Should(Succeed())
}

// must returns what a read returned.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
