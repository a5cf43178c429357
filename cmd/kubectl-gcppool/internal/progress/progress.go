// Package progress says how far a pool's rollout has got, and whether it is over.
package progress

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/capg-pools/capg-pools/cloud/scope"
	"github.com/capg-pools/capg-pools/cmd/kubectl-gcppool/internal/pools"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

// State sums up a pool.
type State string

// The states.
const (
	// Pending has a spec that the status does not describe yet.
	Pending State = "Pending"
	// Progressing has work left, or waits for something that may come by itself.
	Progressing State = "Progressing"
	// Done has all its VMs, up to date and available.
	Done State = "Done"
	// Failed has a failed revision.
	Failed State = "Failed"
	// Stuck will not reach its spec unless someone acts.
	Stuck State = "Stuck"
)

const waitingForControllerReason = "WaitingForController"

// Report is a pool at one moment.
type Report struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	State     State  `json:"state"`
	// Reason and Message say what the pool waits for, or what went wrong.
	Reason    string `json:"reason"`
	Message   string `json:"message,omitempty"`
	Revision  int64  `json:"revision"`
	Replicas  int    `json:"replicas"`
	UpToDate  int    `json:"upToDate"`
	Available int    `json:"available"`
	VMs       []VM   `json:"vms"`
}

// VM is one VM of a report.
type VM struct {
	Name     string     `json:"name"`
	Zone     string     `json:"zone"`
	Revision int64      `json:"revision,omitempty"`
	Step     expv1.Step `json:"step"`
	// UpToDate is absent until the VM has been examined.
	UpToDate *bool `json:"upToDate,omitempty"`
	// Detail says why the VM is stale or not ready, or what it is for.
	Detail string `json:"detail,omitempty"`
}

// Of reports on a pool.
func Of(s *scope.MachinePoolScope) Report {
	status := s.Pool.Status
	r := Report{
		Namespace: s.Pool.Namespace, Name: s.Pool.Name, Revision: status.Revision,
		UpToDate: int(status.UpToDateReplicas), Available: int(status.ReadyReplicas), VMs: []VM{},
	}
	if s.MachinePool != nil {
		r.Replicas = s.Replicas()
	}
	var cause metav1.Condition
	r.State, cause = judge(s)
	if r.State == Done || r.State == Failed {
		r.State, cause = withOwners(s, r.State, cause)
	}
	r.Reason, r.Message = cause.Reason, cause.Message
	for _, m := range s.Machines {
		vm := m.Object.Status
		r.VMs = append(r.VMs, VM{
			Name: m.Name(), Zone: m.Object.Spec.Zone, Revision: vm.Revision, Step: cmp.Or(vm.Step, expv1.StepCreating),
			UpToDate: vm.LatestModelApplied, Detail: detail(m),
		})
	}
	return r
}

var (
	// refusals are the reasons of Ready that only a person will mend.
	refusals = []string{
		expv1.InvalidSpecReason, expv1.ImageNotFoundReason, expv1.MachineTypeNotFoundReason, expv1.ForeignInstancesReason,
		expv1.ForeignResourceReason, expv1.CredentialsUnusableReason, expv1.PermissionDeniedReason,
	}
	failures = []string{expv1.HaltedReason, expv1.RollingBackReason, expv1.RolledBackReason}
	// standstills are the reasons of RollingOut under which stale VMs stay for good.
	standstills = []string{expv1.OnDeleteReason, expv1.ExternallyManagedReason, expv1.LabelContestedReason}
)

// hopelessAttempts is how many VMs in a row must fail before the next is not waited for. Repair itself never gives up.
const hopelessAttempts = 2

func judge(s *scope.MachinePoolScope) (State, metav1.Condition) {
	get := func(kind string) metav1.Condition { return ptr.Deref(conditions.Get(s.Pool, kind), metav1.Condition{}) }
	ready, upToDate, rollingOut := get(expv1.ReadyCondition), get(expv1.UpToDateCondition), get(expv1.RollingOutCondition)
	unseen := metav1.Condition{Reason: waitingForControllerReason, Message: "The controller has not yet reported on the current spec"}
	switch {
	case s.Cluster != nil && annotations.IsPaused(s.Cluster, s.Pool):
		unseen = metav1.Condition{Reason: clusterv1.PausedReason, Message: "Cluster API has the cluster or the pool paused"}
	case ready.Reason == expv1.KubernetesErrorReason:
		unseen = ready
	}
	requests := expv1.Requests{Restart: s.Pool.Annotations[expv1.RestartAnnotation], Retry: s.Pool.Annotations[expv1.RetryAnnotation]}
	// A rollout may mend a broken pool, and fails by itself if it does not.
	mending := s.OnTrial() || upToDate.Reason == expv1.StaleReason
	hopeless := slices.IndexFunc(s.Machines, func(m *scope.MachinePoolMachineScope) bool {
		return m.Object.Spec.Intent.Attempt >= hopelessAttempts && m.Object.Status.NodeRef == nil && !m.Leaving()
	})

	switch {
	case !s.Pool.DeletionTimestamp.IsZero() || (s.MachinePool != nil && !s.MachinePool.DeletionTimestamp.IsZero()):
		return Stuck, metav1.Condition{Reason: expv1.DeletingReason, Message: cmp.Or(get(clusterv1.DeletingCondition).Message, "The pool is being deleted")}
	case s.Pool.Status.ObservedGeneration != s.Pool.Generation || s.Pool.Status.ObservedRequests != requests:
		return Pending, unseen
	case slices.Contains(refusals, ready.Reason):
		return Stuck, ready
	case upToDate.Reason == expv1.ChangePendingReason || rollingOut.Reason == "":
		return Pending, ready
	case !describesSpec(s):
		return Pending, unseen
	case slices.Contains(failures, rollingOut.Reason):
		return Failed, rollingOut
	case slices.Contains(standstills, rollingOut.Reason):
		return Stuck, rollingOut
	case !mending && ready.Reason == expv1.RepairStoppedReason:
		return Stuck, ready
	case !mending && hopeless >= 0:
		m := s.Machines[hopeless]
		message := fmt.Sprintf("VM %s has no Node, and the %d VMs before it failed", m.Name(), m.Object.Spec.Intent.Attempt)
		return Stuck, metav1.Condition{Reason: expv1.VMUnavailableReason, Message: message}
	case rollingOut.Status != metav1.ConditionFalse:
		return Progressing, rollingOut
	case ready.Status != metav1.ConditionTrue:
		return Progressing, ready
	case upToDate.Status != metav1.ConditionTrue:
		return Progressing, upToDate
	case !hasShape(s):
		return Pending, unseen
	}
	return Done, rollingOut
}

// describesSpec reports whether the status is about the model that the objects describe now. The generation
// cannot tell: part of the model is in the MachinePool and the GCPCluster.
func describesSpec(s *scope.MachinePoolScope) bool {
	spec, err := pools.SpecOf(s)
	latest := s.Ledger.Latest()
	return err == nil && latest != nil && latest.Number == s.Pool.Status.Revision && len(spec.ChangesFrom(latest.Record)) == 0
}

// hasShape reports whether the pool has the MachinePool's size and zones.
func hasShape(s *scope.MachinePoolScope) bool {
	zones, err := s.Zones()
	return err == nil && slices.Equal(zones, s.Ledger.BalancedZones) &&
		len(s.Machines) == s.Replicas() && int(s.Pool.Status.ReadyReplicas) == s.Replicas()
}

func detail(m *scope.MachinePoolMachineScope) string {
	intent, status := m.Object.Spec.Intent, m.Object.Status
	switch {
	case intent.Retiring != "" && intent.Retiring != expv1.RetiredStale:
		return string(intent.Retiring)
	case !m.Leaving() && conditions.IsFalse(m.Object, expv1.ReadyCondition):
		return conditions.GetMessage(m.Object, expv1.ReadyCondition)
	case !ptr.Deref(status.LatestModelApplied, true):
		return conditions.GetMessage(m.Object, expv1.UpToDateCondition)
	case status.Step == expv1.StepRunning && m.Machine != nil && !conditions.IsTrue(m.Machine, clusterv1.MachineAvailableCondition):
		return "not available"
	case intent.Canary && m.Pool.Proving():
		return "canary"
	case intent.Surge:
		return "replaces " + intent.Replaces
	}
	return ""
}
