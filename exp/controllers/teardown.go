package controllers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

// reconcileLeaving is the pass of a pool that is being deleted, or whose owners are. It makes no VM,
// and needs neither the bootstrap Secret nor the ledger, which may have gone first.
func (p *pass) reconcileLeaving(ctx context.Context) error {
	if !p.deleting() {
		p.reportMissingOwner()
	}
	regionZones, zonesKnown := p.regionZones(ctx)
	p.seenZones = p.withObjectZones(slices.Clone(regionZones))
	if !p.clusterDeleting() {
		p.observeNodes(ctx)
	}
	p.observeCloud(ctx)
	if p.deleting() && !p.clusterDeleting() {
		// A VM that an autoscaler has just added is owed a drain like any other.
		if err := p.adoptMembers(ctx); err != nil {
			return err
		}
	}
	defer p.syncNodes(ctx)
	if err := errors.Join(p.syncMachines(ctx), p.removeVMs(ctx), p.reportMachines(ctx)); err != nil {
		return err
	}
	if !p.deleting() || len(p.Machines) > 0 || p.degraded() || !zonesKnown || !p.deleteGroups(ctx) || !p.deleteTemplates(ctx) || !p.nothingHidden() {
		return nil
	}
	return p.releasePool(ctx)
}

// nothingHidden reports whether the reads that found nothing left came late enough to be believed.
// If not, it has them made again.
func (p *pass) nothingHidden() bool {
	memory := p.memory
	if memory.unsureUntil.IsZero() {
		return true
	}
	if p.due(memory.unsureUntil) {
		memory.unsureUntil, memory.templatesStale = time.Time{}, true
		p.readAllZones()
		p.wakeIn(0)
	}
	return false
}

// regionZones returns every zone that could hold a group of the pool.
func (p *pass) regionZones(ctx context.Context) (zones []string, known bool) {
	if p.compute == nil {
		return nil, false
	}
	zones, err := p.memory.regionZones.get(p, time.Hour, func() ([]string, error) {
		region, err := p.compute.Regions.Get(ctx, &computepb.GetRegionRequest{Project: p.compute.Project, Region: p.compute.Region})
		var zones []string
		for _, url := range region.GetZones() {
			zones = append(zones, path.Base(url))
		}
		return zones, err
	})
	if err != nil {
		p.cloudProblem(err, "reading region %s", p.compute.Region)
	}
	return zones, err == nil
}

// deleteGroups reports whether the groups are gone.
func (p *pass) deleteGroups(ctx context.Context) bool {
	var left []string
	for _, zone := range p.seenZones {
		name := p.Names().Group(zone)
		if p.group(zone) == nil && !p.busy(p.groupTask(zone)) {
			continue
		}
		left = append(left, name)
		if err := p.deleteEmptyGroup(ctx, zone); err != nil {
			p.cloudProblem(err, "deleting group %s", name)
		}
	}
	if len(left) > 0 {
		p.teardown = problem{expv1.DeletingGroupsReason, "Deleting group " + strings.Join(left, ", ")}
	}
	return len(left) == 0
}

// deleteTemplates reports whether the templates are gone.
func (p *pass) deleteTemplates(ctx context.Context) bool {
	if !p.memory.listedForTeardown {
		p.memory.listedForTeardown, p.memory.templatesStale = true, true
	}
	p.listTemplates(ctx)
	left := 0
	for _, name := range slices.Sorted(maps.Keys(p.memory.templates)) {
		if !p.memory.templates[name].Ours {
			continue
		}
		left++
		if err := p.deleteTemplate(ctx, name); err != nil {
			p.cloudProblem(err, "deleting instance template %s", name)
		}
	}
	for key := range p.memory.tasks {
		if p.busy(key) {
			left++
		}
	}
	p.teardown = problem{expv1.DeletingTemplatesReason, fmt.Sprintf("Deleting the instance templates named %s*", p.Names().Prefix())}
	return left == 0 && !p.templateFailed
}
