package history

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	"github.com/capg-pools/capg-pools/cloud/scope"
	"github.com/capg-pools/capg-pools/cmd/kubectl-gcppool/internal/pooltest"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/internal/revision"
)

type pool = scope.MachinePoolScope

func TestUndoPassesOverRevisionsThatWereNeverGood(t *testing.T) {
	g := NewWithT(t)
	s := pooltest.Settled(t)
	g.Expect(Restore(s, 0)).Error().To(MatchError(ContainSubstring("no earlier revision")))
	for _, r := range []struct {
		image   string
		outcome revision.Outcome
	}{{"node-v2", revision.Good}, {"broken", revision.Failed}, {"untried", revision.Proven}, {"node-v3", revision.Good}} {
		s.Pool.Spec.Image = r.image
		pooltest.Adopt(t, s, r.image, r.outcome)
	}
	g.Expect(Restore(s, 0)).To(HaveField("Pool.Spec.Image", "node-v2"))
	g.Expect(Restore(s, 3)).To(HaveField("Pool.Spec.Image", "broken"))
	g.Expect(Restore(s, 9)).Error().To(MatchError(ContainSubstring("holds 1, 2, 3, 4, 5")))
	s.Pool.Spec.Image = "missing"
	g.Expect(Restore(s, 0)).To(HaveField("Pool.Spec.Image", "node-v3"))
}

func TestUndoFixesTheImageOnlyWhenTheFamilyMayGiveAnother(t *testing.T) {
	g := NewWithT(t)
	s := pooltest.Settled(t, func(s *pool) { s.Pool.Spec.Image, s.Pool.Spec.ImageFamily = "", "node" })
	s.Pool.Spec.RootDeviceSize = 50
	pooltest.Adopt(t, s, "node-v1", revision.Good)
	g.Expect(Restore(s, 1)).To(SatisfyAll(HaveField("Pool.Spec.ImageFamily", "node"), HaveField("FixedImage", "")))

	s.Pool.Spec.ImageFamilyPolicy = expv1.FollowImageFamily
	pooltest.Adopt(t, s, "node-v2", revision.Good)
	g.Expect(Restore(s, 1)).To(SatisfyAll(HaveField("Pool.Spec.Image", "projects/p/global/images/node-v1"), HaveField("NotRestored", BeEmpty())))
}

func TestUndoNamesWhatItCannotRestoreAndBlanksNoSecret(t *testing.T) {
	g := NewWithT(t)
	s := pooltest.Settled(t, func(s *pool) {
		s.Pool.Spec.AdditionalMetadata = []infrav1.MetadataItem{{Key: "same", Value: "1"}, {Key: "changed", Value: "2"}, {Key: "removed", Value: "3"}, {Key: "empty"}}
	})
	s.Pool.Spec.AdditionalMetadata = []infrav1.MetadataItem{{Key: "same", Value: "1"}, {Key: "changed", Value: "4"}, {Key: "added", Value: "5"}}
	s.Pool.Annotations = map[string]string{expv1.RestartAnnotation: "now"}
	s.MachinePool.Spec.Template.Spec.Version = "v1.35.0"
	s.GCPCluster.Spec.AdditionalLabels = infrav1.Labels{"env": "prod"}
	pooltest.Adopt(t, s, "node-v1", revision.Good)

	restored, err := Restore(s, 0)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(restored.Pool.Spec.AdditionalMetadata).To(Equal([]infrav1.MetadataItem{{Key: "same", Value: "1"}, {Key: "changed", Value: "4"}, {Key: "empty"}}))
	g.Expect(restored.Discarded).To(Equal([]string{"additionalMetadata.added"}))
	why := map[string]string{}
	for _, gap := range restored.NotRestored {
		why[gap.Field] = gap.Why
	}
	g.Expect(why).To(Equal(map[string]string{
		"additionalLabels.env":       "it is set in GCPCluster main",
		"additionalMetadata.changed": "the history keeps no secret values",
		"additionalMetadata.removed": "the history keeps no secret values",
		"restart":                    "a restart cannot be taken back",
		"version":                    "it is set in MachinePool general",
	}))
}

func TestUndoRefusesToGuessWhenTheFaultIsInNoRevision(t *testing.T) {
	for _, reason := range []string{expv1.InvalidSpecReason, expv1.MachineTypeNotFoundReason} {
		g := NewWithT(t)
		s := pooltest.Settled(t)
		s.Pool.Spec.Image = "node-v2"
		pooltest.Adopt(t, s, "node-v2", revision.Good)
		s.Pool.Spec.Zone = "us-central1-z"
		conditions.Set(s.Pool, metav1.Condition{Type: expv1.ReadyCondition, Status: metav1.ConditionFalse, Reason: reason, Message: "see us-central1-z"})
		g.Expect(Restore(s, 0)).Error().To(MatchError(ContainSubstring("see us-central1-z")))
		g.Expect(Restore(s, 1)).To(HaveField("Pool.Spec.Image", "node-v1"))

		s.Pool.Spec.InstanceType = "n2-standard-3"
		g.Expect(Restore(s, 0)).To(HaveField("Revision", int64(2)))
	}
}
