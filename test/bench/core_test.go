package bench

import (
	"context"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/gcesim"
	"github.com/capg-pools/capg-pools/test/sandbox"
)

const parallelWrites = 16

// timeCoreAlone is how long Cluster API takes to make Machines Ready when there is no manager and no VM to wait for.
func timeCoreAlone(b *testing.B, size int) time.Duration {
	p := newRig(b, sandbox.Options{}).pool("workers", size)
	defer p.stop(b)
	p.manager.Stop()
	p.must(p.management.Delete(p.ctx, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "capg-validating-webhook-configuration"}}))
	return p.timeToReadyMachines(p.createByHand)
}

// createByHand makes the objects and Nodes of a pool whose VMs all run.
func (p *pool) createByHand() {
	machinePool, infrastructure := p.inSandbox().Objects(int32(p.size))
	vms := make([]gcesim.VM, p.size)
	for i := range vms {
		vms[i] = gcesim.VM{
			Project: p.Project, Zone: gcesim.Region + "-a", Name: fmt.Sprintf("%sa-%05d", p.prefix(), i), InternalIP: fmt.Sprintf("10.128.%d.%d", i/256, i%256),
			Image: "node-v1", KubeletVersion: gcesim.DefaultKubeletVersion, MachineType: infrastructure.Spec.InstanceType, Architecture: "amd64",
		}
		infrastructure.Spec.ProviderIDList = append(infrastructure.Spec.ProviderIDList, vms[i].ProviderID())
	}
	p.must(p.management.Create(p.ctx, infrastructure))
	infrastructure.Status = expv1.GCPMachinePoolStatus{Ready: true, Replicas: int32(p.size), InfrastructureMachineKind: expv1.GCPMachinePoolMachineKind}
	p.must(p.management.Status().Update(p.ctx, infrastructure))

	writes, ctx := errgroup.WithContext(p.ctx)
	writes.SetLimit(parallelWrites)
	for _, vm := range vms {
		writes.Go(func() error { return p.workload.Create(ctx, sandbox.Node(vm)) })
		writes.Go(func() error { return p.createPoolMachine(ctx, vm) })
	}
	p.must(writes.Wait())
	// This comes last, so that Cluster API finds everything in place and makes as few writes as it can.
	p.must(p.management.Create(p.ctx, machinePool))
}

func (p *pool) createPoolMachine(ctx context.Context, vm gcesim.VM) error {
	object := &expv1.GCPMachinePoolMachine{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: p.Namespace, Name: vm.Name, Labels: map[string]string{clusterv1.ClusterNameLabel: p.Name, clusterv1.MachinePoolNameLabel: p.name},
		},
		Spec: expv1.GCPMachinePoolMachineSpec{Zone: vm.Zone, ProviderID: vm.ProviderID()},
	}
	if err := p.management.Create(ctx, object); err != nil {
		return err
	}
	object.Status.Ready, object.Status.Initialization.Provisioned = true, new(true)
	object.Status.FailureDomain = vm.Zone
	object.Status.Addresses = []clusterv1.MachineAddress{{Type: clusterv1.MachineInternalIP, Address: vm.InternalIP}}
	return p.management.Status().Update(ctx, object)
}
