package instances

import (
	"context"
	"maps"
	"path"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/capg-pools/capg-pools/cloud/gce"
	"github.com/capg-pools/capg-pools/cloud/model"
	"github.com/capg-pools/capg-pools/internal/diff"
)

// SetLabels starts one write towards giving a VM and its boot disk the desired additional labels, and
// keeps those that policy ignores. Call it again, once the operation is done, for as long as the VM's
// labels differ. The disk goes first, so a VM with the right labels is proof of both.
//
// vm needs its name, labels and label fingerprint. A write fails if the labels have changed since they were read.
func SetLabels(ctx context.Context, c *gce.Clients, zone string, vm *computepb.Instance, desired map[string]string, policy model.LabelPolicy, diffs *diff.Once) (gce.Operation, error) {
	vmLabels := policy.Apply(vm.GetLabels(), desired)

	disk, err := c.Disks.Get(ctx, &computepb.GetDiskRequest{Project: c.Project, Zone: zone, Disk: BootDisk(vm)})
	if err != nil {
		return gce.Operation{}, wrap(err, "reading the boot disk of VM", vm.GetName())
	}
	// The disk loses only the keys that the VM loses: its other labels were never ours.
	diskLabels := map[string]string{}
	for key, value := range disk.GetLabels() {
		_, had := vm.GetLabels()[key]
		if _, keeps := vmLabels[key]; keeps || !had {
			diskLabels[key] = value
		}
	}
	maps.Copy(diskLabels, desired)

	changes := diff.Maps("labels", disk.GetLabels(), diskLabels)
	diffs.Log(ctx, "disk "+zone+"/"+disk.GetName(), changes)
	if len(changes) > 0 {
		op, err := gce.Started(c.Disks.SetLabels(ctx, &computepb.SetLabelsDiskRequest{
			Project: c.Project, Zone: zone, Resource: disk.GetName(),
			ZoneSetLabelsRequestResource: &computepb.ZoneSetLabelsRequest{Labels: diskLabels, LabelFingerprint: disk.LabelFingerprint},
		}))
		return op, wrap(err, "labelling disk", disk.GetName())
	}
	op, err := gce.Started(c.Instances.SetLabels(ctx, &computepb.SetLabelsInstanceRequest{
		Project: c.Project, Zone: zone, Instance: vm.GetName(),
		InstancesSetLabelsRequestResource: &computepb.InstancesSetLabelsRequest{Labels: vmLabels, LabelFingerprint: vm.LabelFingerprint},
	}))
	return op, wrap(err, "labelling VM", vm.GetName())
}

// BootDisk returns the name of a VM's boot disk, which is by default the VM's own.
func BootDisk(vm *computepb.Instance) string {
	for _, disk := range vm.GetDisks() {
		if disk.GetBoot() && disk.GetSource() != "" {
			return path.Base(disk.GetSource())
		}
	}
	return vm.GetName()
}
