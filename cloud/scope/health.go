package scope

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/exp/rollout"
)

// DoubtPeriod is how long a Machine must be unavailable before that is believed over its Node being Ready.
// Machines lag their Nodes, and lose their conditions in a move.
const DoubtPeriod = time.Minute

// startupTaints keep all ordinary pods off a new Node until some controller has seen it.
var startupTaints = []string{expv1.StartupTaint, clusterv1.NodeUninitializedTaint.Key, "node.cloudprovider.kubernetes.io/uninitialized"}

// Signal is one check on a VM.
type Signal struct {
	// Failure says what is wrong. It is empty when the check passes.
	Failure string
	// Since is when the result last changed, or zero if that is not known.
	Since time.Time
}

// DaemonSetPods is the state of a health gate's DaemonSet.
type DaemonSetPods struct {
	Exists bool
	// ByNode holds the readiness of its pod on each Node that has one.
	ByNode map[string]Signal
}

// Health returns what the Machine and the Node show of the VM.
func (m *MachinePoolMachineScope) Health() rollout.Health {
	if m.Node == nil {
		if m.Machine != nil && m.Machine.Status.NodeRef.IsDefined() {
			return rollout.Unavailable
		}
		return rollout.Unjoined
	}
	available := m.machineCondition(clusterv1.MachineAvailableCondition)
	switch nodeReady := m.NodeReady(); {
	case !nodeReady && available.Status != metav1.ConditionTrue:
		return rollout.Unavailable
	case nodeReady && available.Status == metav1.ConditionFalse && m.Pool.Now.Sub(available.LastTransitionTime.Time) >= DoubtPeriod &&
		m.Machine.Status.NodeRef.IsDefined() && m.Pool.Now.Sub(m.nodeCondition(corev1.NodeReady, corev1.ConditionTrue).Since) >= DoubtPeriod:
		return rollout.Unavailable
	case m.Unavailability() != "":
		return rollout.Unsure
	}
	return rollout.Available
}

// NodeReady reports whether the VM has a Node that is Ready.
func (m *MachinePoolMachineScope) NodeReady() bool {
	return m.Node != nil && m.nodeCondition(corev1.NodeReady, corev1.ConditionTrue).Failure == ""
}

// Unavailability says why the VM is not available, or is empty when it is.
func (m *MachinePoolMachineScope) Unavailability() string {
	available := m.machineCondition(clusterv1.MachineAvailableCondition)
	switch {
	case m.Phase() == rollout.Requested || m.Phase() == rollout.Creating:
		return "it is being created"
	case m.Instance != nil && !m.Instance.Running():
		return "its state is " + m.Instance.State
	case m.Rebuilding():
		return "Compute is repairing it"
	case m.Node == nil:
		return "it has no Node"
	case !m.NodeReady():
		return "its Node is not Ready"
	case available.Status != metav1.ConditionTrue || !m.machineKnowsSettings(available):
		return "its Machine is not Available"
	}
	for _, taint := range m.Node.Spec.Taints {
		if slices.Contains(startupTaints, taint.Key) {
			return "its Node still has the taint " + taint.Key
		}
	}
	return ""
}

// machineKnowsSettings is false while the Machine's Available condition may have been computed without
// the MachinePool's minReadySeconds and readinessGates, which we copy onto the Machine after core has made it.
func (m *MachinePoolMachineScope) machineKnowsSettings(available metav1.Condition) bool {
	if m.Pool.MachinePool == nil {
		return true
	}
	want, have := m.Pool.MachinePool.Spec.Template.Spec, m.Machine.Spec
	if ptr.Deref(want.MinReadySeconds, 0) == 0 && len(want.ReadinessGates) == 0 {
		return true
	}
	return available.ObservedGeneration == m.Machine.Generation &&
		ptr.Deref(have.MinReadySeconds, 0) >= ptr.Deref(want.MinReadySeconds, 0) &&
		(len(want.ReadinessGates) == 0 || slices.Equal(have.ReadinessGates, want.ReadinessGates))
}

// Soundness returns the first health gate that the VM fails, and since when it has, or has not,
// been available and passing them all.
func (m *MachinePoolMachineScope) Soundness() (failingGate string, since time.Time) {
	if m.Node == nil {
		return "", m.LastSound
	}
	available := m.machineCondition(clusterv1.MachineAvailableCondition)
	signals := []Signal{m.nodeCondition(corev1.NodeReady, corev1.ConditionTrue), {Since: available.LastTransitionTime.Time}}
	if available.Status != metav1.ConditionTrue {
		signals[1].Failure = "not Available"
	}
	for _, gate := range m.gates() {
		signals = append(signals, gate)
		if failingGate == "" {
			failingGate = gate.Failure
		}
	}

	var lastPassed, firstFailed time.Time
	for _, signal := range signals {
		switch {
		case signal.Failure == "":
			lastPassed = later(lastPassed, signal.Since)
		case !signal.Since.IsZero() && (firstFailed.IsZero() || signal.Since.Before(firstFailed)):
			firstFailed = signal.Since
		}
	}
	if failingGate == "" && m.Unavailability() == "" {
		return "", lastPassed
	}
	return failingGate, later(firstFailed, m.LastSound)
}

// gates returns the checks on a VM made from a revision that is not yet good. No others are gated.
func (m *MachinePoolMachineScope) gates() []Signal {
	if !m.Pool.Gated() || m.MadeFrom() != m.Pool.Target() {
		return nil
	}
	var signals []Signal
	for _, gate := range m.Pool.Pool.Spec.Strategy.HealthGates {
		var signal Signal
		switch {
		case gate.NodeCondition != nil:
			signal = m.nodeCondition(gate.NodeCondition.Type, gate.NodeCondition.Status)
		case gate.DaemonSet != nil:
			signal = m.daemonSetPod(*gate.DaemonSet)
		}
		if signal.Failure != "" {
			signal.Failure = describeGate(gate) + ": " + signal.Failure
		}
		signals = append(signals, signal)
	}
	// A canary that takes no pods proves nothing.
	if m.Object.Spec.Intent.Canary && m.Pool.Proving() {
		schedulable := Signal{Since: m.Uncordoned}
		if m.Node.Spec.Unschedulable {
			schedulable = Signal{Failure: "for canaries: its Node is cordoned"}
		}
		signals = append(signals, schedulable)
	}
	return signals
}

func (m *MachinePoolMachineScope) daemonSetPod(gate expv1.DaemonSetGate) Signal {
	pods, read := m.Pool.DaemonSets[gate]
	signal, hasPod := pods.ByNode[m.Node.Name]
	switch {
	case !read:
		return Signal{Failure: "it could not be read"}
	case !pods.Exists:
		return Signal{Failure: "there is no such DaemonSet"}
	case !hasPod:
		return Signal{Failure: "it has no pod on the Node"}
	}
	return signal
}

func (m *MachinePoolMachineScope) nodeCondition(conditionType corev1.NodeConditionType, want corev1.ConditionStatus) Signal {
	for i := range m.Node.Status.Conditions {
		if condition := &m.Node.Status.Conditions[i]; condition.Type == conditionType {
			signal := Signal{Since: condition.LastTransitionTime.Time}
			if condition.Status != want {
				signal.Failure = "it is " + string(condition.Status)
			}
			return signal
		}
	}
	return Signal{Failure: "the Node does not have it"}
}

func (m *MachinePoolMachineScope) machineCondition(conditionType string) metav1.Condition {
	if m.Machine == nil {
		return metav1.Condition{}
	}
	return ptr.Deref(meta.FindStatusCondition(m.Machine.Status.Conditions, conditionType), metav1.Condition{})
}

// describeGate is part of a stored digest, so its wording is fixed.
func describeGate(gate expv1.HealthGate) string {
	switch {
	case gate.DaemonSet != nil:
		return fmt.Sprintf("DaemonSet %s/%s", gate.DaemonSet.Namespace, gate.DaemonSet.Name)
	case gate.NodeCondition != nil:
		return fmt.Sprintf("Node condition %s=%s", gate.NodeCondition.Type, gate.NodeCondition.Status)
	}
	return ""
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
