package gcesim

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"regexp"

	compute "google.golang.org/api/compute/v1"
)

var (
	groupAPI            = api{"instanceGroupManagers", zonal, "instanceGroupManagers"}
	baseInstancePattern = regexp.MustCompile(`^[a-z][-a-z0-9]{0,57}$`)
)

// group is a zonal managed instance group. Its settings are in the stored manager; its size is that of its membership.
type group struct {
	*project
	// self is the manager's path.
	self    string
	members map[string]*vm
	// byAction and byTemplate count the members, so that no change to one has to visit the others.
	byAction   map[string]int64
	byTemplate map[uint64]int64
	errors     []item
}

func groupRoutes() []*route {
	return []*route{
		getRoute[compute.InstanceGroupManager](groupAPI),
		listRoute[compute.InstanceGroupManagerList](groupAPI),
		aggregatedRoute[compute.InstanceGroupManagerAggregatedList](groupAPI),
		insertRoute(groupAPI, insertGroup),
		deleteRoute(groupAPI, deleteGroup),
		writing(groupAPI.route("patch", http.MethodPatch, "/{name}"), onExisting(patchGroup)),
		actionRoute(groupAPI, "setInstanceTemplate", setInstanceTemplate),
	}
}

func (g *group) manager() *compute.InstanceGroupManager {
	return lookup[compute.InstanceGroupManager](&g.store, g.self)
}

func (g *group) template() *compute.InstanceTemplate {
	return lookup[compute.InstanceTemplate](&g.store, unlink(g.manager().InstanceTemplate))
}

func (g *group) config() *compute.InstancePropertiesPatch {
	return copyOf(copyOf(g.manager().AllInstancesConfig).Properties)
}

func (g *group) forcesUpdate() bool {
	return g.manager().InstanceLifecyclePolicy.ForceUpdateOnRepair == "YES"
}

func (g *group) size() int64 {
	return int64(len(g.members)) - g.byAction[actionDeleting] - g.byAction[actionAbandoning]
}

var actionCounters = []string{
	"None", "Creating", "CreatingWithoutRetries", "Verifying", "Recreating", "Deleting", "Abandoning",
	"Restarting", "Refreshing", "Suspending", "Resuming", "Stopping", "Starting",
}

// publish stores the manager and its instance group with what follows from the members.
func (g *group) publish() {
	size, total := g.size(), int64(len(g.members))
	status := &compute.InstanceGroupManagerStatus{
		IsStable:           g.byAction[actionNone] == total,
		AllInstancesConfig: &compute.InstanceGroupManagerStatusAllInstancesConfig{Effective: g.configIsEffective(), ForceSendFields: []string{"Effective"}},
		VersionTarget: &compute.InstanceGroupManagerStatusVersionTarget{
			IsReached: g.byTemplate[g.template().Id] == total, ForceSendFields: []string{"IsReached"},
		},
		Stateful: &compute.InstanceGroupManagerStatusStateful{
			PerInstanceConfigs: &compute.InstanceGroupManagerStatusStatefulPerInstanceConfigs{AllEffective: true},
			ForceSendFields:    []string{"HasStatefulConfig"},
		},
		Autoscaler:      copyOf(g.autoscaler()).SelfLink,
		ForceSendFields: []string{"IsStable"},
	}
	update(&g.store, g.self, func(manager *compute.InstanceGroupManager) {
		version := copyOf(manager.Versions[0])
		version.TargetSize = &compute.FixedOrPercent{Calculated: size, ForceSendFields: []string{"Calculated"}}
		if g.switches[SizeChangesFingerprint] && manager.TargetSize != size {
			manager.Fingerprint = digest(fmt.Append(nil, manager.Fingerprint, size))
		}
		manager.TargetSize, manager.Status, manager.Versions = size, status, []*compute.InstanceGroupManagerVersion{version}
		manager.CurrentActions = &compute.InstanceGroupManagerActionsSummary{
			None: g.byAction[actionNone], Creating: g.byAction[actionCreating], Recreating: g.byAction[actionRecreating],
			Deleting: g.byAction[actionDeleting], Abandoning: g.byAction[actionAbandoning], ForceSendFields: actionCounters,
		}
	})
	update(&g.store, unlink(g.manager().InstanceGroup), func(instanceGroup *compute.InstanceGroup) { instanceGroup.Size = total })
}

func (g *group) configIsEffective() bool {
	if g.manager().AllInstancesConfig == nil {
		return true
	}
	wanted := g.config()
	for _, v := range g.members {
		if !sameConfig(v.config, wanted) {
			return false
		}
	}
	return true
}

func insertGroup(c *call, manager *compute.InstanceGroupManager) (*change, error) {
	if err := claim(c, manager); err != nil {
		return nil, err
	}
	twin := c.scope + "/instanceGroups/" + c.name
	if c.exists(twin) {
		return nil, alreadyExists(twin)
	}
	if !sends(manager.ForceSendFields, "TargetSize", manager.TargetSize) {
		return nil, required("resource.targetSize")
	}
	manager.InstanceGroup = link(twin)
	nic, err := c.admitGroup(manager, &compute.InstanceGroupManager{})
	if err != nil {
		return nil, err
	}
	return &change{resource: manager, apply: func() {
		seed(c.project, twin, &compute.InstanceGroup{
			Description: "This instance group is controlled by Instance Group Manager '" + c.name + "'.",
			Network:     nic.Network, Subnetwork: nic.Subnetwork, NamedPorts: manager.NamedPorts, ForceSendFields: []string{"Size"},
		})
		g := &group{
			project: c.project, self: c.target(),
			members: map[string]*vm{}, byAction: map[string]int64{}, byTemplate: map[uint64]int64{},
		}
		c.groups[g.self] = g
		g.resize(c, manager.TargetSize)
	}}, nil
}

func patchGroup(c *call, old, _ *compute.InstanceGroupManager) (*change, error) {
	manager, err := mergePatch(old, c.body)
	if err != nil {
		return nil, err
	}
	return c.changeGroup(old, manager)
}

func setInstanceTemplate(
	c *call, old *compute.InstanceGroupManager, body *compute.InstanceGroupManagersSetInstanceTemplateRequest,
) (*change, error) {
	manager := copyOf(old)
	manager.InstanceTemplate, manager.Versions = body.InstanceTemplate, nil
	return c.changeGroup(old, manager)
}

func (c *call) changeGroup(old, manager *compute.InstanceGroupManager) (*change, error) {
	if err := succeed(old, manager); err != nil {
		return nil, err
	}
	manager.InstanceGroup = old.InstanceGroup
	if _, err := c.admitGroup(manager, old); err != nil {
		return nil, err
	}
	return &change{resource: manager, apply: func() { c.groups[c.target()].resize(c, manager.TargetSize) }}, nil
}

// admitGroup checks a manager and fills in its defaults. It returns the first network interface of a new template's VMs.
func (c *call) admitGroup(manager, old *compute.InstanceGroupManager) (*compute.NetworkInterface, error) {
	fallback(&manager.BaseInstanceName, manager.Name)
	if !baseInstancePattern.MatchString(manager.BaseInstanceName) {
		return nil, invalid("resource.baseInstanceName", manager.BaseInstanceName, "Must be a match of regex '[a-z][-a-z0-9]{0,57}'")
	}
	config := copyOf(copyOf(manager.AllInstancesConfig).Properties)
	if err := cmp.Or(
		admitGroupPolicies(manager),
		checkGroupSize(manager, manager.TargetSize),
		checkLabels("resource.allInstancesConfig.properties.labels", config.Labels),
		c.settleTemplate(manager, old),
	); err != nil {
		return nil, err
	}
	manager.ForceSendFields = alsoSend(nil, "TargetSize", "TargetStoppedSize", "TargetSuspendedSize")
	refreshFingerprints(manager)
	if manager.InstanceTemplate == old.InstanceTemplate {
		return nil, nil
	}
	return c.tryTemplate(manager)
}

func admitGroupPolicies(manager *compute.InstanceGroupManager) error {
	one := &compute.FixedOrPercent{Fixed: 1, Calculated: 1}
	updates, lifecycle := copyOf(manager.UpdatePolicy), copyOf(manager.InstanceLifecyclePolicy)
	manager.UpdatePolicy, manager.InstanceLifecyclePolicy = updates, lifecycle
	fallback(&updates.Type, "OPPORTUNISTIC")
	fallback(&updates.MinimalAction, "REPLACE")
	fallback(&updates.ReplacementMethod, "SUBSTITUTE")
	fallback(&updates.MaxSurge, one)
	fallback(&updates.MaxUnavailable, one)
	fallback(&lifecycle.ForceUpdateOnRepair, "NO")
	fallback(&lifecycle.DefaultActionOnFailure, "REPAIR")
	fallback(&manager.ListManagedInstancesResults, "PAGELESS")
	fallback(&manager.StandbyPolicy, &compute.InstanceGroupManagerStandbyPolicy{Mode: "MANUAL"})
	switch {
	case updates.Type == "PROACTIVE":
		return unsupported("PROACTIVE updates, which replace VMs without draining them")
	case manager.StatefulPolicy != nil || manager.TargetStoppedSize+manager.TargetSuspendedSize > 0:
		return unsupported("stateful groups and standby pools")
	case manager.DistributionPolicy != nil || manager.InstanceFlexibilityPolicy != nil || updates.InstanceRedistributionType != "":
		return invalid("resource", manager.Name, "Distribution, redistribution and flexibility are for regional groups.")
	}
	return cmp.Or(
		checkEnum("resource.updatePolicy.type", updates.Type, "OPPORTUNISTIC"),
		checkEnum("resource.instanceLifecyclePolicy.forceUpdateOnRepair", lifecycle.ForceUpdateOnRepair, "YES", "NO"),
		checkEnum("resource.instanceLifecyclePolicy.defaultActionOnFailure", lifecycle.DefaultActionOnFailure, "REPAIR", "DO_NOTHING"),
		checkEnum("resource.listManagedInstancesResults", manager.ListManagedInstancesResults, "PAGELESS", "PAGINATED"))
}

func checkGroupSize(manager *compute.InstanceGroupManager, size int64) error {
	limit := int64(1000)
	if manager.ListManagedInstancesResults == "PAGINATED" {
		limit = 2000
	}
	if size < 0 || size > limit {
		return invalid("resource.targetSize", size, fmt.Sprintf("Must be between 0 and %d.", limit))
	}
	return nil
}

// settleTemplate makes instanceTemplate and versions agree. The one that differs from the old template wins.
func (c *call) settleTemplate(manager, old *compute.InstanceGroupManager) error {
	if len(manager.Versions) > 1 {
		return unsupported("groups with two versions")
	}
	version := &compute.InstanceGroupManagerVersion{}
	if len(manager.Versions) == 1 {
		version = copyOf(manager.Versions[0])
	}
	chosen := old.InstanceTemplate
	for _, url := range []string{manager.InstanceTemplate, version.InstanceTemplate} {
		if url == "" {
			continue
		}
		if err := c.resolve("resource.instanceTemplate", &url, "instanceTemplates"); err != nil {
			return err
		}
		if url == old.InstanceTemplate || url == chosen {
			continue
		}
		if chosen != old.InstanceTemplate {
			return invalid("resource.versions", url, "instanceTemplate and versions name different templates.")
		}
		chosen = url
	}
	if chosen == "" {
		return required("resource.instanceTemplate")
	}
	manager.InstanceTemplate, version.InstanceTemplate = chosen, chosen
	manager.Versions = []*compute.InstanceGroupManagerVersion{version}
	return nil
}

// tryTemplate checks that the group could make a VM of its template, and returns that VM's first network interface.
func (c *call) tryTemplate(manager *compute.InstanceGroupManager) (*compute.NetworkInterface, error) {
	const at = "resource.instanceTemplate"
	template := lookup[compute.InstanceTemplate](&c.store, unlink(manager.InstanceTemplate))
	if template.Region != "" && path.Base(template.Region) != c.region {
		return nil, invalid(at, template.SelfLink, "A regional template serves only its own region.")
	}
	if template.Properties.Scheduling.InstanceTerminationAction == "DELETE" {
		return nil, invalid(at, template.SelfLink, "Spot virtual machines with termination action set to DELETE cannot be used with Managed Instance Groups.")
	}
	b, err := c.design(c.scope+"/instances/"+manager.BaseInstanceName+"-0000", instanceFrom(template, c.scope))
	if err != nil {
		return nil, invalid(at, template.SelfLink, "Unable to create an instance from it: "+err.Error())
	}
	nic := b.instance.NetworkInterfaces[0]
	if twin := lookup[compute.InstanceGroup](&c.store, unlink(manager.InstanceGroup)); twin != nil && twin.Subnetwork != nic.Subnetwork {
		return nil, invalid(at, template.SelfLink, "Networks and subnetworks specified in new and old network interfaces must be the same.")
	}
	return nic, nil
}

func deleteGroup(c *call, manager *compute.InstanceGroupManager) (*change, error) {
	g, twin := c.groups[c.target()], unlink(manager.InstanceGroup)
	if err := cmp.Or(c.checkUnused(g.self), c.checkUnused(twin, g.self)); err != nil {
		return nil, err
	}
	planned := &change{deletes: true, apply: func() { g.resize(c, 0) }, finish: func() {
		// A member can outlast the operation if a fault has slowed its deletion.
		for _, v := range g.members {
			v.leaveGroup()
		}
		delete(c.groups, g.self)
		c.remove(twin)
	}}
	if len(g.members) > 0 {
		planned.takes = c.DeleteTime
	}
	return planned, nil
}
