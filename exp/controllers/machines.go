package controllers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// copiedAnnotation lists the fields that we have set on a Machine. One that the pool no longer sets is then
// cleared, while a timeout that a user has put on a single Machine stays.
const copiedAnnotation = "gcp-pools.cluster.x-k8s.io/copied-fields"

// syncMachines copies onto Machines the settings of the MachinePool that Cluster API does not.
func (p *pass) syncMachines(ctx context.Context) error {
	if p.MachinePool == nil {
		return nil
	}
	want := p.MachinePool.Spec.Template.Spec
	want.Deletion.NodeDrainTimeoutSeconds = p.DrainTimeout()
	// Cluster API next waits for volumes, which never detach from pods that the drain gave up on,
	// and cannot be seen in a cluster that is unreachable. Without a limit there, a drain timeout would end nothing.
	want.Deletion.NodeVolumeDetachTimeoutSeconds = cmp.Or(want.Deletion.NodeVolumeDetachTimeoutSeconds, p.DrainTimeout())

	var outdated []*machineScope
	for _, m := range p.Machines {
		if m.Machine != nil && !m.Paused() {
			if _, _, changed := copySettings(&want, m.Machine); changed {
				outdated = append(outdated, m)
			}
		}
	}
	return inParallel(outdated, func(m *machineScope) error {
		spec, copied, _ := copySettings(&want, m.Machine)
		updated := m.Machine.DeepCopy()
		updated.Spec = *spec.DeepCopy()
		metav1.SetMetaDataAnnotation(&updated.ObjectMeta, copiedAnnotation, copied)
		if copied == "" {
			delete(updated.Annotations, copiedAnnotation)
		}
		return p.patchMachine(ctx, m, updated)
	})
}

// copySettings returns the spec that a Machine should have, the value of copiedAnnotation, and whether either is new.
func copySettings(want *clusterv1.MachineSpec, machine *clusterv1.Machine) (spec clusterv1.MachineSpec, copied string, changed bool) {
	spec, before := machine.Spec, machine.Annotations[copiedAnnotation]
	var fields []string
	ours := func(field string, wanted bool) bool {
		if wanted {
			fields = append(fields, field)
		}
		return wanted || (before != "" && slices.Contains(strings.Split(before, ","), field))
	}
	number := func(field string, have **int32, want *int32) {
		if ours(field, want != nil) && !ptr.Equal(*have, want) {
			*have, changed = want, true
		}
	}
	number("minReadySeconds", &spec.MinReadySeconds, want.MinReadySeconds)
	number("nodeDrainTimeoutSeconds", &spec.Deletion.NodeDrainTimeoutSeconds, want.Deletion.NodeDrainTimeoutSeconds)
	number("nodeVolumeDetachTimeoutSeconds", &spec.Deletion.NodeVolumeDetachTimeoutSeconds, want.Deletion.NodeVolumeDetachTimeoutSeconds)
	// Cluster API gives both kinds the same default for this one, so it is never cleared and needs no record.
	if timeout := want.Deletion.NodeDeletionTimeoutSeconds; timeout != nil && !ptr.Equal(spec.Deletion.NodeDeletionTimeoutSeconds, timeout) {
		spec.Deletion.NodeDeletionTimeoutSeconds, changed = timeout, true
	}
	if ours("readinessGates", len(want.ReadinessGates) > 0) && !slices.Equal(spec.ReadinessGates, want.ReadinessGates) {
		spec.ReadinessGates, changed = want.ReadinessGates, true
	}
	copied = strings.Join(fields, ",")
	return spec, copied, changed || copied != before
}

func (p *pass) patchMachine(ctx context.Context, m *machineScope, updated *clusterv1.Machine) error {
	if err := p.r.Client.Patch(ctx, updated, client.MergeFrom(m.Machine)); err != nil {
		if client.IgnoreNotFound(err) == nil {
			return nil
		}
		return fmt.Errorf("patching Machine %s: %w", updated.Name, err)
	}
	m.Machine = updated
	p.memory.machineVersions.expect(updated)
	return nil
}
