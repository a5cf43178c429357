package controllers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capg-pools/capg-pools/cloud/gce"
	"github.com/capg-pools/capg-pools/cloud/services/instancegroups"
	"github.com/capg-pools/capg-pools/cloud/services/instances"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/exp/rollout"
)

const (
	// firstLook is when a deleted VM is first looked for. Each later look waits twice as long.
	firstLook = 2500 * time.Millisecond
	// stragglerWait is how long a drained VM waits for others in its zone that are still draining.
	stragglerWait = time.Second
)

// going reports whether the VM is to be drained and deleted.
func (p *pass) going(m *machineScope) bool {
	return p.deleting() || m.Object.Spec.Intent.Retiring != "" || m.Deleted()
}

// removeVMs takes each VM that is going one step further. We delete its Machine; Cluster API drains its Node and
// deletes its object; we check the drain, delete the VM, and let the object go once the VM is gone.
func (p *pass) removeVMs(ctx context.Context) error {
	var going []*machineScope
	for _, m := range p.Machines {
		if p.going(m) && !m.Paused() {
			going = append(going, m)
		}
	}
	err := inParallel(going, func(m *machineScope) error { return p.deleteMachine(ctx, m) })

	var released []*machineScope
	for _, m := range going {
		if !m.Object.DeletionTimestamp.IsZero() && p.needsDelete(ctx, m) {
			released = append(released, m)
		}
	}
	p.deleteVMs(ctx, p.drained(ctx, p.withStragglers(released, going)))
	return errors.Join(err, p.forgetVMs(ctx, going), p.deleteOrphanMachines(ctx))
}

// withStragglers leaves out the zones in which it is worth waiting for more VMs to be released. VMs that go in one
// call are replaced in one, while a batch that has split stays so for the rest of a rollout.
func (p *pass) withStragglers(released, going []*machineScope) []*machineScope {
	waiting := map[string]bool{}
	for _, m := range going {
		if m.Object.DeletionTimestamp.IsZero() {
			waiting[m.Object.Spec.Zone] = true
		}
	}
	for _, m := range released {
		note, zone := p.note(m), m.Object.Spec.Zone
		if note.deleteBy.IsZero() {
			note.deleteBy = p.Now.Add(stragglerWait)
		}
		waiting[zone] = waiting[zone] && !p.due(note.deleteBy)
	}
	return slices.DeleteFunc(released, func(m *machineScope) bool { return waiting[m.Object.Spec.Zone] })
}

// deleteMachine deletes the Machine and not our object, because Cluster API skips the drain when that goes first.
func (p *pass) deleteMachine(ctx context.Context, m *machineScope) error {
	var victim client.Object = m.Machine
	switch {
	case m.Machine == nil:
		victim = m.Object
	case m.Gone && m.Object.DeletionTimestamp.IsZero() && !m.MachineHas(clusterv1.ExcludeNodeDrainingAnnotation):
		// A disruption budget could otherwise hold for ever pods that no longer run.
		// Once the object is deleted, Cluster API skips the drain anyway.
		updated := m.Machine.DeepCopy()
		metav1.SetMetaDataAnnotation(&updated.ObjectMeta, clusterv1.ExcludeNodeDrainingAnnotation, "")
		metav1.SetMetaDataAnnotation(&updated.ObjectMeta, clusterv1.ExcludeWaitForNodeVolumeDetachAnnotation, "")
		if err := p.patchMachine(ctx, m, updated); err != nil {
			return err
		}
	case m.Phase() == rollout.Deleting && !m.Deleted():
		// Someone else is deleting the VM. Its Machine goes when that is confirmed.
		return nil
	}
	if !victim.GetDeletionTimestamp().IsZero() {
		return nil
	}
	if err := p.r.Client.Delete(ctx, victim, client.Preconditions{UID: new(victim.GetUID())}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting the Machine of VM %s: %w", m.Name(), err)
	}
	return nil
}

// needsDelete reports whether the VM is listed, and no delete is known to be under way.
func (p *pass) needsDelete(ctx context.Context, m *machineScope) bool {
	note := p.note(m)
	if (m.Member == nil && m.Instance == nil) || (m.Member != nil && m.Member.Deleting()) {
		return false
	}
	if note.delete == nil {
		return true
	}
	z := p.memory.zones[m.Object.Spec.Zone]
	if !z.snapshot.Taken.Equal(p.Now) || p.Now.Sub(note.delete.at) < surprisePoll {
		return false
	}
	over, err := p.callOver(ctx, note.delete)
	if err != nil {
		p.wakeAt(z.delete.fail(p.Now, err))
	}
	if !over || (m.Member == nil && m.Instance.State == "STOPPING") {
		return false
	}
	stray := m.Member == nil && note.deleteAccepted && err == nil
	if stray && p.Now.Sub(note.delete.at) < quietPeriod {
		// The list of VMs may only be lagging behind that of members.
		return false
	}
	note.stray = stray
	note.delete, note.deleteAccepted, m.DeleteSent = nil, false, false
	return true
}

func (p *pass) deleteVMs(ctx context.Context, machines []*machineScope) {
	type kind struct {
		zone   string
		queued bool
	}
	batches := map[kind][]*machineScope{}
	for _, m := range machines {
		zone := m.Object.Spec.Zone
		switch {
		case p.snapshot(zone) == nil:
			// Whether it is still in its group is not known.
		case p.group(zone) != nil && (m.Member != nil || !p.note(m).stray):
			key := kind{zone, m.Instance == nil && m.Member.Queued}
			batches[key] = append(batches[key], m)
		case m.Instance != nil && m.Instance.Ours:
			// It has been abandoned by its group, which would skip it.
			p.sendDelete(ctx, zone, []*machineScope{m}, func() (gce.Operation, error) {
				return instances.Delete(ctx, p.compute, zone, m.Name())
			})
		default:
			p.note(m).gone = true
			p.event(ctx, eventWarning, m.Object, expv1.ForeignResourceReason, "VM %s is in no group of this pool and lacks its mark, so it is left running", m.Name())
			p.wakeIn(0)
		}
	}
	for key, machines := range batches {
		for batch := range slices.Chunk(machines, instancegroups.MaxBatch) {
			p.sendDelete(ctx, key.zone, batch, func() (gce.Operation, error) {
				return p.groups(key.zone).DeleteVMs(ctx, vmNames(batch), key.queued)
			})
		}
	}
}

func (p *pass) sendDelete(ctx context.Context, zone string, batch []*machineScope, send func() (gce.Operation, error)) {
	z := p.memory.zones[zone]
	if p.due(z.delete.next) {
		op, err := send()
		sent := &call{at: time.Now()}
		if err == nil {
			sent.op, z.delete = &op, backoff{}
			p.event(ctx, eventNormal, batch[0].Object, "DeletingVMs", "Deleting in %s: %s", zone, listVMs(batch))
		} else {
			z.delete.fail(p.Now, err)
		}
		look := sent.at.Add(firstLook)
		p.wakeAt(look)
		for _, m := range batch {
			note := p.note(m)
			note.delete, note.deleteAccepted, note.hadVM = sent, err == nil, m.Instance != nil
			note.look, m.DeleteSent = backoff{next: look}, err == nil
			if err != nil || m.Instance == nil {
				z.readBy(look)
			}
		}
	}
	if err := z.delete.err; err != nil {
		found := p.cloudProblem(err, "deleting VMs in %s", zone)
		for _, m := range batch {
			p.note(m).removalWait = found
		}
	}
}

// forgetVMs lets go of the objects whose VMs are gone and that the plan no longer needs.
func (p *pass) forgetVMs(ctx context.Context, going []*machineScope) error {
	var done []*machineScope
	for _, m := range going {
		if m.Gone && !m.Object.DeletionTimestamp.IsZero() && (p.plan == nil || slices.Contains(p.plan.Forget, m.Name())) {
			done = append(done, m)
		}
	}
	err := inParallel(done, func(m *machineScope) error {
		err := removeFinalizer(ctx, p.r.Client, m.Object, expv1.MachinePoolMachineFinalizer)
		p.note(m).released = err == nil
		return err
	})
	p.Machines = slices.DeleteFunc(p.Machines, func(m *machineScope) bool {
		if p.note(m).released {
			p.memory.forgotten[m.Name()] = p.Now
			delete(p.byName, m.Name())
		}
		return p.note(m).released
	})
	return err
}

// deleteOrphanMachines removes Machines whose object is gone. Cluster API can make one again from a stale cache,
// and never removes it.
func (p *pass) deleteOrphanMachines(ctx context.Context) error {
	for _, machine := range p.orphans {
		name := machine.Spec.InfrastructureRef.Name
		if !machine.DeletionTimestamp.IsZero() || p.byName[name] != nil || p.degraded() || p.listed(name) {
			continue
		}
		err := p.r.APIReader.Get(ctx, client.ObjectKey{Namespace: machine.Namespace, Name: name}, &expv1.GCPMachinePoolMachine{})
		if err != nil && client.IgnoreNotFound(err) == nil {
			err = p.r.Client.Delete(ctx, machine, client.Preconditions{UID: &machine.UID})
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("removing Machine %s, whose VM is gone: %w", machine.Name, err)
		}
	}
	return nil
}

// listed reports whether any zone shows a VM of that name.
func (p *pass) listed(name string) bool {
	return slices.ContainsFunc(p.seenZones, func(zone string) bool {
		snapshot := p.snapshot(zone)
		if snapshot == nil {
			return false
		}
		_, isMember := snapshot.Members[name]
		return isMember || snapshot.Instances[name] != nil
	})
}
