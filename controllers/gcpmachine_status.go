package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	"github.com/capg-pools/capg-pools/cloud/gce"
	"github.com/capg-pools/capg-pools/cloud/model"
	"github.com/capg-pools/capg-pools/cloud/services/instances"
)

// errMachineReleased ends the pass that drops the finalizer, after which there is no status to write.
var errMachineReleased = errors.New("the machine has no VM left")

// notReadyReasons are verdicts on the VM itself. Any other trouble leaves a Ready machine Ready,
// as a failed read or an outdated label says nothing about its health.
var notReadyReasons = []string{
	infrav1.MachineProvisioningReason, infrav1.MachineNotRunningReason, infrav1.MachineInstanceGoneReason,
	infrav1.MachineNotOwnedReason, infrav1.MachineDeletingReason,
}

// machineWait ends a pass with what the machine waits for.
type machineWait struct {
	reason, message string
	// after is when to look again, or zero if a watch will tell.
	after time.Duration
}

func (w *machineWait) Error() string { return w.message }

func awaitEvent(reason, format string, args ...any) *machineWait {
	return &machineWait{reason: reason, message: fmt.Sprintf(format, args...)}
}

func (p *machinePass) poll(reason, format string, args ...any) *machineWait {
	return &machineWait{reason: reason, message: fmt.Sprintf(format, args...), after: cmp.Or(p.pollInterval, machinePollInterval)}
}

func (p *machinePass) retry(reason, format string, args ...any) *machineWait {
	return &machineWait{reason: reason, message: fmt.Sprintf(format, args...), after: p.retryAfter()}
}

func (p *machinePass) invalid(err error) *machineWait {
	return p.retry(infrav1.MachineInvalidSpecReason, "%s", gce.Message(err))
}

func (p *machinePass) retryAfter() time.Duration {
	return cmp.Or(p.retryInterval, machineRetryInterval)
}

// report turns the outcome of a pass into conditions and the time of the next pass.
func (p *machinePass) report(ctx context.Context, outcome error) ctrl.Result {
	if errors.Is(outcome, errMachineReleased) {
		return ctrl.Result{}
	}
	if outcome == nil {
		conditions.Set(p.gcpMachine, metav1.Condition{Type: infrav1.MachineSyncedCondition, Status: metav1.ConditionTrue, Reason: infrav1.MachineSyncedReason})
		return ctrl.Result{}
	}
	wait, expected := errors.AsType[*machineWait](outcome)
	if !expected {
		wait = p.retry(infrav1.MachineCloudErrorReason, "%s", gce.Message(outcome))
		if conditions.GetMessage(p.gcpMachine, infrav1.MachineSyncedCondition) != wait.message {
			ctrl.LoggerFrom(ctx).Error(errors.New(wait.message), "Reconciling the VM")
		}
	}
	conditions.Set(p.gcpMachine, metav1.Condition{Type: infrav1.MachineSyncedCondition, Status: metav1.ConditionFalse, Reason: wait.reason, Message: wait.message})
	if !p.gcpMachine.Status.Ready || !p.gcpMachine.DeletionTimestamp.IsZero() || slices.Contains(notReadyReasons, wait.reason) {
		p.setReady(wait.reason, wait.message)
	} else {
		p.setReady(infrav1.MachineRunningReason, "")
	}
	return ctrl.Result{RequeueAfter: wait.after}
}

func (p *machinePass) setReady(reason, message string) {
	ready := metav1.Condition{Type: clusterv1.ReadyCondition, Status: metav1.ConditionFalse, Reason: reason, Message: message}
	if p.gcpMachine.Status.Ready = reason == infrav1.MachineRunningReason; p.gcpMachine.Status.Ready {
		ready.Status = metav1.ConditionTrue
	}
	conditions.Set(p.gcpMachine, ready)
}

// recordVM copies what Cluster API wants to know about a VM of ours.
func (p *machinePass) recordVM(vm *computepb.Instance) {
	// A VM that is still starting vanishes if its zone is out of stock, and must then be asked for again.
	if !isStarting(vm) {
		p.gcpMachine.Spec.ProviderID = p.id.String()
	}
	status := &p.gcpMachine.Status
	status.InstanceState = vm.GetStatus()
	status.FailureDomain = p.id.Zone
	status.Interruptible = model.Interruptible(p.gcpMachine.Spec.VMSpec)
	status.Addresses = append(instances.Addresses(vm),
		clusterv1.MachineAddress{Type: clusterv1.MachineInternalDNS, Address: p.id.Name + "." + p.id.Zone + ".c." + p.id.Project + ".internal"},
		clusterv1.MachineAddress{Type: clusterv1.MachineInternalDNS, Address: p.id.Name + ".c." + p.id.Project + ".internal"},
	)
}

func isStarting(vm *computepb.Instance) bool {
	return slices.Contains([]string{"PENDING", "PROVISIONING", "STAGING"}, vm.GetStatus())
}
