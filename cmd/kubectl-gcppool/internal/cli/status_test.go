package cli

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	"github.com/capg-pools/capg-pools/cmd/kubectl-gcppool/internal/pooltest"
)

func TestWatchSeesAnEditThatLandsBetweenItsReads(t *testing.T) {
	g := NewWithT(t)
	s := pooltest.Settled(t)
	s.MachinePool.Spec.Replicas, s.Pool.Status.ReadyReplicas = new(int32(0)), 0
	c := store(t, s)
	g.Expect(run(t, c, "status workers --watch --timeout 1m")).To(HaveSuffix("Done\n"))

	edited := interceptor.NewClient(c, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
			if _, isOwner := object.(*infrav1.GCPCluster); isOwner {
				s.Pool.Spec.Image = "node-v2"
				g.Expect(c.Update(ctx, s.Pool)).To(Succeed())
			}
			return c.Get(ctx, key, object, options...)
		},
	})
	_, err := run(t, edited, "status workers --watch --timeout 200ms")
	g.Expect(err).To(MatchError(ContainSubstring("not done after")))
}
