package controllers

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/capg-pools/capg-pools/cloud/gce"
	"github.com/capg-pools/capg-pools/cloud/services/instancegroups"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/exp/rollout"
)

const (
	// createsPerPass lets the first VMs of a large scale-up boot while the objects of the rest are made.
	createsPerPass = 250
	// maxNamed is how many VMs a message names.
	maxNamed = 3
)

// applyPlan stores the plan's intents. Nothing is asked of Compute that is not on an object first.
func (p *pass) applyPlan(ctx context.Context) error {
	for _, update := range p.plan.Update {
		m := p.byName[update.Name]
		spec := m.Object.Spec
		retires := spec.Intent.Retiring == "" && update.Intent.Retiring != ""
		if spec.Intent = update.Intent; retires {
			// For a successor that is made only after this VM has gone.
			spec.InheritedDrift = m.OutsideLabels()
		}
		if err := p.patchSpec(ctx, m, spec); err != nil {
			p.plan.Forget = nil
			return err
		}
		if retires {
			p.event(ctx, eventNormal, m.Object, "RemovingVM", "Removing VM %s: %s", m.Name(), update.Intent.Retiring)
		}
	}

	creations := p.plan.Create
	if len(creations) > createsPerPass {
		creations, p.plan.Forget = creations[:createsPerPass], nil
		p.wakeIn(0)
	}
	objects := make([]*expv1.GCPMachinePoolMachine, len(creations))
	for i, creation := range creations {
		objects[i] = &expv1.GCPMachinePoolMachine{
			ObjectMeta: metav1.ObjectMeta{Name: p.Names().NewInstance(creation.Zone)},
			Spec:       expv1.GCPMachinePoolMachineSpec{Zone: creation.Zone, Intent: creation.Intent},
		}
		if predecessor := p.byName[creation.Intent.Replaces]; predecessor != nil && predecessor.Leaving() {
			objects[i].Spec.InheritedDrift = predecessor.Object.Spec.InheritedDrift
		} else if predecessor != nil {
			objects[i].Spec.InheritedDrift = predecessor.OutsideLabels()
		}
	}
	created, err := p.createObjects(ctx, objects)
	for _, m := range created {
		p.note(m).unsent = true
	}
	if err != nil {
		p.plan.Forget = nil
	}
	return err
}

// createVMs asks Compute for the VMs that have an object and are not yet members, in one call for each zone.
func (p *pass) createVMs(ctx context.Context) {
	for zone, machines := range p.machinesByZone() {
		z, group := p.memory.zones[zone], p.group(zone)
		if group == nil {
			continue
		}
		var batch []*machineScope
		wanting := false
		for _, m := range machines {
			if m.Phase() != rollout.Requested {
				p.note(m).create, p.note(m).unsent = nil, false
			} else if !m.Leaving() {
				wanting = true
				if p.mayRequest(ctx, m, group) && len(batch) < instancegroups.MaxBatch {
					batch = append(batch, m)
				}
			}
		}
		switch {
		case !wanting:
			z.create = backoff{}
		case group.Autoscaler != "":
			p.problem(expv1.AutoscalerActiveReason, "%s", p.autoscalerMessage(zone))
		case len(batch) > 0 && !p.busy(p.groupTask(zone)) && !z.due.IsZero() && p.due(z.create.next):
			p.request(ctx, zone, batch)
		}
		if err := z.create.err; err != nil && !gce.IsNotReady(err) {
			p.cloudProblem(err, "creating VMs in %s", zone)
		}
	}
}

// mayRequest reports whether the group has the VM's template, and no earlier request for it can still take effect.
func (p *pass) mayRequest(ctx context.Context, m *machineScope, group *instancegroups.Group) bool {
	z, note := p.memory.zones[m.Object.Spec.Zone], p.note(m)
	if sent := note.create; sent != nil {
		if !z.snapshot.Taken.Equal(p.Now) {
			return false
		}
		over, err := p.callOver(ctx, sent)
		if !over {
			return false
		}
		if err != nil && !gce.IsAlreadyExists(err) {
			p.wakeAt(z.create.fail(p.Now, err))
		} else if p.Now.Sub(sent.at) < surprisePoll {
			return false
		}
		note.create = nil
	}
	template, intent := p.templates[m.MadeFrom()], m.Object.Spec.Intent
	if template != "" && group.Template == template {
		return true
	}
	// A pool that is short of VMs is better served by a stale one than by none.
	short := (template == "" && p.templateFailed && intent.Replaces == "") ||
		(p.lastingRefusal(m.Object.Spec.Zone) != nil && !intent.Surge && !intent.Canary)
	return short && p.RevisionOfTemplate(group.Template) != nil
}

// lastingRefusal returns the error of a change to a zone's group that has failed for too long to be a hiccup.
func (p *pass) lastingRefusal(zone string) error {
	if t := p.memory.tasks[p.groupTask(zone)]; t != nil && t.retry.delay > maxBackoff/2 {
		return t.retry.err
	}
	return nil
}

func (p *pass) request(ctx context.Context, zone string, batch []*machineScope) {
	z := p.memory.zones[zone]
	op, err := p.groups(zone).CreateVMs(ctx, vmNames(batch))
	sent := &call{at: time.Now()}
	if err == nil {
		sent.op, z.create.err = &op, nil
		p.event(ctx, eventNormal, batch[0].Object, "CreatingVMs", "Creating in %s: %s", zone, listVMs(batch))
	} else if !gce.IsAlreadyExists(err) {
		p.wakeAt(z.create.fail(p.Now, err))
	}
	if err != nil || p.Proving() {
		// The next step depends on whether they are members.
		z.readBy(sent.at.Add(surprisePoll))
	}
	p.wakeAt(z.due)
	p.wakeIn(inFlightPoll)
	// Even a call that failed may have taken effect.
	for _, m := range batch {
		p.note(m).create, p.note(m).unsent = sent, false
	}
}

func (p *pass) autoscalerMessage(zone string) string {
	return fmt.Sprintf("Compute Engine autoscaler %s is active on group %s, and Compute then forbids adding a VM by name. Set its mode to OFF",
		p.group(zone).Autoscaler, p.Names().Group(zone))
}

func vmNames(machines []*machineScope) []string {
	vms := make([]string, len(machines))
	for i, m := range machines {
		vms[i] = m.Name()
	}
	return vms
}

func listVMs(machines []*machineScope) string {
	list := strings.Join(vmNames(machines[:min(len(machines), maxNamed)]), ", ")
	if rest := len(machines) - maxNamed; rest > 0 {
		list += fmt.Sprintf(" and %d more", rest)
	}
	return list
}
