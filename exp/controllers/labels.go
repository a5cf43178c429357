package controllers

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/capg-pools/capg-pools/cloud/gce"
	"github.com/capg-pools/capg-pools/cloud/services/instances"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

const (
	// driftGrace is how long labels changed from outside must stay so before a VM is touched for them.
	// A tool that labels every VM has then been seen on more than one.
	driftGrace = 10 * time.Second
	// maxRelabels is how often one VM is given the same labels before another tool is taken to be undoing that.
	maxRelabels = 3
	// parallelRelabels bounds the VMs that are being relabelled at once.
	parallelRelabels = 20
)

// guardLabels keeps another tool's labels from making the pool churn.
func (p *pass) guardLabels(ctx context.Context) {
	target := p.Target()
	if target == nil {
		return
	}
	contested, succeeded := p.ContestedLabels(), sets.New[string]()
	for _, m := range p.Machines {
		if intent := m.Object.Spec.Intent; intent.Surge && !m.Leaving() {
			succeeded.Insert(intent.Replaces)
		}
	}
	for _, m := range p.Machines {
		note := p.note(m)
		if m.Instance == nil {
			continue
		}
		if note.relabelRevision != target.Number {
			note.relabelRevision, note.relabels = target.Number, 0
		}
		if note.labelsChanged && len(m.DriftedLabels()) == 0 {
			note.labelsChanged = false
			note.relabels++
		}
		if note.relabels >= maxRelabels {
			contested = append(contested, m.DriftedLabels()...)
		}
		if len(m.DriftedLabels()) == 0 || m.Leaving() {
			// Should the same difference come back, it is news again.
			p.memory.diffs.Log(ctx, "VM "+m.Name(), nil)
		}
		p.confirmOutsideDrift(ctx, m)
		// The grace begins anew after a restart or a pause, and a successor already made must not be given up meanwhile.
		m.OutsideDriftConfirmed = m.OutsideDriftConfirmed || succeeded.Has(m.Name())
	}
	slices.Sort(contested)
	contested = slices.Compact(contested)
	if len(contested) > len(p.Ledger.ContestedLabels) {
		p.event(ctx, eventWarning, nil, expv1.LabelContestedReason, "%s", contestedMessage(contested))
	}
	p.Ledger.ContestedLabels = contested
}

func contestedMessage(keys []string) string {
	return "Another tool keeps changing the label " + strings.Join(keys, ", ") +
		", so no VM is replaced or relabelled for it. Add it to spec.drift.ignoreLabels, or stop the tool"
}

func (p *pass) confirmOutsideDrift(ctx context.Context, m *machineScope) {
	note := p.note(m)
	if len(m.OutsideLabels()) == 0 || m.Leaving() {
		note.outsideDriftSince = time.Time{}
		return
	}
	if note.outsideDriftSince.IsZero() {
		note.outsideDriftSince = p.Now
		p.memory.diffs.Log(ctx, "VM "+m.Name(), p.LabelPolicy().Diff(m.Instance.Labels, p.Target().Record.Labels))
	}
	m.OutsideDriftConfirmed = true
	confirmAt := note.outsideDriftSince.Add(driftGrace)
	for _, zone := range p.seenZones {
		if snapshot := p.snapshot(zone); snapshot == nil {
			m.OutsideDriftConfirmed = false
		} else if snapshot.Taken.Before(confirmAt) {
			m.OutsideDriftConfirmed = false
			p.memory.zones[zone].readBy(confirmAt)
			p.wakeAt(confirmAt)
		}
	}
}

// relabelVMs mends labels in place.
func (p *pass) relabelVMs(ctx context.Context) {
	budget := parallelRelabels
	for _, name := range p.plan.Relabel {
		if p.busy(relabelTask(name)) {
			budget--
		}
	}
	for _, name := range p.plan.Relabel {
		m := p.byName[name]
		if m.Instance == nil || !m.Instance.Ours || m.Paused() || p.busy(relabelTask(name)) {
			continue
		}
		if note := p.note(m); note.labelsChanged && note.look.delay < inFlightPoll {
			// The VM has its labels, and the lists have yet to show them.
			continue
		}
		if budget--; budget < 0 {
			return
		}
		if err := p.pursue(relabelTask(name), p.relabel(ctx, m)); err != nil && !gce.IsConflict(err) {
			p.cloudProblem(err, "")
		}
	}
}

func relabelTask(vm string) string { return "the labels of VM " + vm }

// relabel is the next write that a VM needs: the labels of its boot disk, and then its own.
func (p *pass) relabel(ctx context.Context, m *machineScope) write {
	zone, note, want := m.Object.Spec.Zone, p.note(m), p.Target().Record.Labels
	return write{
		start: func() (gce.Operation, error) {
			// Directly, because the fingerprint and the labels that are kept must be current.
			vm, err := instances.Get(ctx, p.compute, zone, m.Name())
			if err != nil {
				return gce.Operation{}, err
			}
			changes := p.LabelPolicy().Diff(vm.GetLabels(), want)
			p.memory.diffs.Log(ctx, "VM "+m.Name(), changes)
			if len(changes) == 0 {
				note.labelsChanged, note.look = true, backoff{}
				return gce.Operation{}, errNothingToDo
			}
			return instances.SetLabels(ctx, p.compute, zone, vm, want, p.LabelPolicy(), &p.memory.diffs)
		},
	}
}
