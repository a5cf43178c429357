// Package machinetypes says what a VM of a machine type offers to Kubernetes.
package machinetypes

import (
	"context"
	"fmt"

	"cloud.google.com/go/compute/apiv1/computepb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	"github.com/capg-pools/capg-pools/cloud/gce"
)

const gpuResource corev1.ResourceName = "nvidia.com/gpu"

// MachineType is the size of a VM.
type MachineType struct {
	// Architecture is amd64 or arm64.
	Architecture string

	cpus, memoryMiB, gpus int64
}

// Get reads a machine type. gce.IsNotFound recognizes the error for one that the zone lacks.
func Get(ctx context.Context, c *gce.Clients, zone, name string) (MachineType, error) {
	found, err := c.MachineTypes.Get(ctx, &computepb.GetMachineTypeRequest{Project: c.Project, Zone: zone, MachineType: name})
	if err != nil {
		return MachineType{}, fmt.Errorf("reading machine type %s in %s: %w", name, zone, err)
	}
	machineType := MachineType{Architecture: "amd64", cpus: int64(found.GetGuestCpus()), memoryMiB: int64(found.GetMemoryMb())}
	if found.GetArchitecture() == "ARM64" {
		machineType.Architecture = "arm64"
	}
	for _, accelerator := range found.GetAccelerators() {
		machineType.gpus += int64(accelerator.GetGuestAcceleratorCount())
	}
	return machineType, nil
}

// Capacity returns the capacity of a Node of this type made from spec.
func (t MachineType) Capacity(spec infrav1.VMSpec) corev1.ResourceList {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(t.cpus, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(t.memoryMiB<<20, resource.BinarySI),
	}
	if spec.RootDeviceSize > 0 {
		capacity[corev1.ResourceEphemeralStorage] = *resource.NewQuantity(spec.RootDeviceSize<<30, resource.BinarySI)
	}
	var attached int64
	for _, accelerator := range spec.GuestAccelerators {
		attached += accelerator.Count
	}
	// A spec may repeat the GPUs that are built into its machine type.
	if gpus := max(t.gpus, attached); gpus > 0 {
		capacity[gpuResource] = *resource.NewQuantity(gpus, resource.DecimalSI)
	}
	return capacity
}
