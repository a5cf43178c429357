package scope

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capg-pools/capg-pools/cloud/model"
	"github.com/capg-pools/capg-pools/cloud/services/instancegroups"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/exp/rollout"
	"github.com/capg-pools/capg-pools/internal/diff"
	"github.com/capg-pools/capg-pools/internal/revision"
)

// MachinePoolMachineScope is one VM as one pass saw it. Everything but Pool and Object is nil when it was not seen.
type MachinePoolMachineScope struct {
	Pool     *MachinePoolScope
	Object   *expv1.GCPMachinePoolMachine
	Machine  *clusterv1.Machine
	Node     *corev1.Node
	Member   *instancegroups.Member
	Instance *instancegroups.Instance

	// DeleteSent is true once Compute has accepted our request to delete the VM.
	DeleteSent bool
	// Gone is true once the VM is confirmed to be gone.
	Gone bool
	// TokenDead is true when the VM has not joined, and cannot with the token that it has.
	TokenDead bool
	// OutsideDriftConfirmed is true once labels changed from outside have stayed so for long enough
	// to show whether a tool is changing them on the whole pool.
	OutsideDriftConfirmed bool
	// LastSound is the last time that the VM is known, or must be assumed, to have been sound.
	LastSound time.Time
	// LastBlocked is the last time that the VM is known, or must be assumed, to have waited for Compute to take it.
	LastBlocked time.Time
	// Uncordoned is when a cordon of the Node was last seen to end, if one was.
	Uncordoned time.Time

	judged judgement
}

// judgement is the last result of Drift, which a pass asks for several times.
type judgement struct {
	against  *revision.Revision
	changes  []diff.Change
	complete bool
}

// Name returns the name of the VM and its object.
func (m *MachinePoolMachineScope) Name() string { return m.Object.Name }

// HasLatestModelApplied reports whether the VM's boot image, its live labels and the model stamped on it
// all match the spec. It ignores the labels capg-role and capg-cluster-*, Google's own, and those in
// drift.ignoreLabels.
//
// known is false when evidence is missing. That is no verdict, and applied is then false as well.
func (m *MachinePoolMachineScope) HasLatestModelApplied() (applied, known bool) {
	changes, complete := m.Drift(m.Pool.Ledger.Latest())
	return complete && len(changes) == 0, complete || len(changes) > 0
}

// Drift returns how the VM differs from a revision. complete is false when there may be more than could be seen.
func (m *MachinePoolMachineScope) Drift(against *revision.Revision) (changes []diff.Change, complete bool) {
	vm := m.Instance
	if against == nil || vm == nil || m.Rebuilding() || (vm.BootDisk == nil && !vm.Running()) {
		return nil, false
	}
	if m.judged.against != against {
		stamped, stampKnown := vm.Stamp.Diff(against.Record, m.Pool.comparesBootstrapData())
		imageKnown := vm.BootDisk != nil && vm.BootDisk.Image != model.Image{}
		if imageKnown {
			changes = model.DiffImage(vm.BootDisk.Image, against.Record.Image)
		}
		changes = slices.Concat(changes, m.Pool.LabelPolicy().Diff(vm.Labels, against.Record.Labels), stamped)
		m.judged = judgement{against, changes, stampKnown && imageKnown}
	}
	return m.judged.changes, m.judged.complete
}

// Matches reports whether the VM is known to have a revision's model.
func (m *MachinePoolMachineScope) Matches(r *revision.Revision) bool {
	changes, complete := m.Drift(r)
	return complete && len(changes) == 0
}

// Rebuilding reports whether the group is repairing the VM, so that what was known of it no longer holds.
func (m *MachinePoolMachineScope) Rebuilding() bool { return m.Member != nil && m.Member.Rebuilding() }

// MadeFrom returns the revision that the VM was or will be made from, or nil if that is not known.
func (m *MachinePoolMachineScope) MadeFrom() *revision.Revision {
	switch {
	case m.Instance != nil && !m.Rebuilding():
		var sameModel *revision.Revision
		for _, r := range m.Pool.Ledger.Revisions {
			if m.Pool.hash(r) != m.Instance.Stamp.Hash {
				continue
			}
			if r.Record.BootstrapDigest == m.Instance.Stamp.BootstrapDigest {
				return r
			}
			sameModel = r
		}
		return sameModel
	case m.Member != nil:
		return m.Pool.RevisionOfTemplate(m.Member.Template)
	case m.Phase() != rollout.Requested:
		return nil
	case m.Object.Spec.Intent.Canary:
		return m.Pool.Target()
	}
	return m.Pool.Serving()
}

// Phase returns what Compute shows of the VM. Without evidence, it is what the object last recorded.
func (m *MachinePoolMachineScope) Phase() rollout.Phase {
	switch {
	case m.Gone:
		return rollout.Gone
	case m.DeleteSent || (m.Member != nil && m.Member.Deleting()):
		return rollout.Deleting
	case m.Object.Spec.InstanceID != "" || (m.Instance != nil && m.Instance.Running()):
		return rollout.Born
	case m.Object.Spec.ProviderID != "" || m.Member != nil || m.Instance != nil:
		return rollout.Creating
	}
	return rollout.Requested
}

// Deleted reports whether the VM's object or its Machine is being deleted.
func (m *MachinePoolMachineScope) Deleted() bool {
	return !m.Object.DeletionTimestamp.IsZero() || (m.Machine != nil && !m.Machine.DeletionTimestamp.IsZero())
}

// Leaving reports whether the VM is on its way out, for whatever reason.
func (m *MachinePoolMachineScope) Leaving() bool {
	return m.Object.Spec.Intent.Retiring != "" || m.Deleted() || m.Phase() >= rollout.Deleting
}

// Paused reports whether the VM's object or its Machine has Cluster API's paused annotation.
func (m *MachinePoolMachineScope) Paused() bool {
	_, paused := m.Object.Annotations[clusterv1.PausedAnnotation]
	return paused || m.MachineHas(clusterv1.PausedAnnotation)
}

// MachineHas reports whether the VM's Machine has an annotation, whatever its value.
func (m *MachinePoolMachineScope) MachineHas(annotation string) bool {
	if m.Machine == nil {
		return false
	}
	_, has := m.Machine.Annotations[annotation]
	return has
}

// CreateFailure returns why Compute cannot create or rebuild the VM, or nil.
func (m *MachinePoolMachineScope) CreateFailure() error {
	if m.Member == nil || m.Member.Deleting() || (m.Instance != nil && m.Instance.Running()) {
		return nil
	}
	return m.Member.Failure
}

// Created returns when the VM was made or last rebuilt. The disk knows better than the object, which a move makes anew.
func (m *MachinePoolMachineScope) Created() time.Time {
	if m.Instance != nil && m.Instance.BootDisk != nil && !m.Instance.BootDisk.Created.IsZero() {
		return m.Instance.BootDisk.Created
	}
	return later(m.Object.CreationTimestamp.Time, m.LastBlocked)
}
