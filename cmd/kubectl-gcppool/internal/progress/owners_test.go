package progress

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	"github.com/capg-pools/capg-pools/cmd/kubectl-gcppool/internal/pooltest"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

func TestStateWaitsForEditsToOwners(t *testing.T) {
	topology := func(version string, status metav1.ConditionStatus, reason string) func(*pool) {
		return func(s *pool) {
			s.Pool.Labels = map[string]string{clusterv1.ClusterTopologyOwnedLabel: ""}
			s.Cluster.Spec.Topology.Version = version
			conditions.Set(s.Cluster, metav1.Condition{Type: clusterv1.ClusterTopologyReconciledCondition, Status: status, Reason: reason})
		}
	}
	reconciled := topology("v1.34.3", metav1.ConditionTrue, clusterv1.ClusterTopologyReconcileSucceededReason)
	upgrading := func(version string) func(*pool) {
		return topology(version, metav1.ConditionFalse, clusterv1.ClusterTopologyReconciledClusterUpgradingReason)
	}
	clusterEdited := func(s *pool) { s.Cluster.Generation++ }
	gcpCluster := func(status metav1.ConditionStatus, reason string) func(*pool) {
		return func(s *pool) {
			conditions.Set(s.GCPCluster, metav1.Condition{Type: clusterv1.ReadyCondition, Status: status, Reason: reason})
		}
	}
	gcpClusterReady := gcpCluster(metav1.ConditionTrue, clusterv1.ReadyReason)
	gcpClusterEdited := func(s *pool) { s.GCPCluster.Generation++ }
	newZone := func(s *pool) { s.GCPCluster.Spec.FailureDomains = []string{"us-central1-z"} }
	external := func(s *pool) { s.GCPCluster.Annotations = map[string]string{clusterv1.ManagedByAnnotation: ""} }
	config := func(ready bool) func(*pool) {
		return func(s *pool) {
			s.MachinePool.Spec.Template.Spec.Bootstrap.ConfigRef = clusterv1.ContractVersionedObjectReference{Kind: "RKE2Config", Name: "next"}
			s.MachinePool.Status.Initialization.BootstrapDataSecretCreated = &ready
		}
	}
	halted := with(expv1.RollingOutCondition, metav1.ConditionFalse, expv1.HaltedReason)
	type edits = []func(*pool)

	for name, test := range map[string]struct {
		edits edits
		want  State
	}{
		"a reconciled topology":              {edits{reconciled}, Done},
		"an unseen topology":                 {edits{reconciled, clusterEdited}, Pending},
		"an unseen topology after a failure": {edits{halted, reconciled, clusterEdited}, Pending},
		"a topology that cannot be applied":  {edits{topology("v1.34.3", metav1.ConditionFalse, clusterv1.ClusterTopologyReconciledFailedReason)}, Pending},
		"an upgrade that has yet to arrive":  {edits{upgrading("v1.35.0")}, Pending},
		"an upgrade that fails on its way":   {edits{upgrading("v1.36.0"), halted}, Failed},
		"an upgrade of other pools":          {edits{upgrading("v1.34.3")}, Done},
		"a Cluster without a topology":       {edits{clusterEdited}, Done},
		"a ready GCPCluster":                 {edits{gcpClusterReady}, Done},
		"an unseen GCPCluster":               {edits{gcpClusterReady, gcpClusterEdited}, Pending},
		"zones ahead of the status":          {edits{newZone}, Pending},
		"zones that are refused":             {edits{newZone, gcpCluster(metav1.ConditionFalse, infrav1.ClusterInvalidSpecReason)}, Stuck},
		"an externally managed GCPCluster":   {edits{gcpClusterReady, external, newZone, gcpClusterEdited}, Done},
		"a ready bootstrap config":           {edits{config(true)}, Done},
		"an unseen bootstrap config":         {edits{config(true), func(s *pool) { s.MachinePool.Generation++ }}, Pending},
		"a bootstrap config without data":    {edits{config(false)}, Pending},
	} {
		t.Run(name, func(t *testing.T) {
			s := pooltest.Settled(t)
			for _, edit := range test.edits {
				edit(s)
			}
			NewWithT(t).Expect(Of(s).State).To(Equal(test.want))
		})
	}
}
