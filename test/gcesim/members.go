package gcesim

import (
	"cmp"
	"crypto/rand"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	compute "google.golang.org/api/compute/v1"
)

const maxBatch = 1000

func memberRoutes() []*route {
	return []*route{
		actionRoute(groupAPI, "resize", resizeGroup).with("size"),
		actionRoute(groupAPI, "createInstances", createInstances),
		actionRoute(groupAPI, "deleteInstances", deleteInstances),
		actionRoute(groupAPI, "abandonInstances", abandonInstances),
		actionRoute(groupAPI, "recreateInstances", recreateInstances),
		memberListRoute[compute.InstanceGroupManagersListManagedInstancesResponse](http.MethodPost, "listManagedInstances", listMembers),
		memberListRoute[compute.InstanceGroupManagersListPerInstanceConfigsResp](http.MethodPost, "listPerInstanceConfigs", listConfigs),
		memberListRoute[compute.InstanceGroupManagersListErrorsResponse](http.MethodGet, "listErrors", func(_ *call, g *group) []item {
			history := slices.Clone(g.errors)
			sortItems(history)
			return history
		}),
	}
}

func memberListRoute[L any](verb, method string, items func(*call, *group) []item) *route {
	return reading(groupAPI.route(method, verb, "/{name}/"+method), func(c *call) (*L, error) {
		g := c.groups[c.target()]
		switch {
		case g == nil:
			return nil, notFound(c.target())
		case c.query.Get("orderBy") != "":
			return nil, invalid("orderBy", c.query.Get("orderBy"), "This method cannot order its results.")
		case c.query.Get("filter") != "" && method == "listErrors":
			return nil, invalid("filter", c.query.Get("filter"), "This method cannot filter its results.")
		}
		return listOf[L](c, "", items(c, g))
	}).with(listParameters...)
}

func listMembers(c *call, g *group) []item {
	if c.unpaged = g.manager().ListManagedInstancesResults == "PAGELESS"; c.unpaged {
		c.query.Del("pageToken")
	}
	return c.items(g.self+"/"+membersCollection, c.lag)
}

func listConfigs(c *call, g *group) []item {
	var configs []item
	for name, v := range g.members {
		if v.named && c.switches[NamesArePerInstanceConfigs] {
			configs = append(configs, item{key: name, value: &compute.PerInstanceConfig{Name: name, Status: "EFFECTIVE"}})
		}
	}
	sortItems(configs)
	return configs
}

// sends says whether a request gave a number, be it zero.
func sends(forced []string, field string, value int64) bool {
	return value != 0 || slices.Contains(forced, field)
}

func sameConfig(a, b *compute.InstancePropertiesPatch) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Metadata, b.Metadata)
}

func resizeGroup(c *call, manager *compute.InstanceGroupManager, _ *noBody) (*change, error) {
	size, err := strconv.Atoi(c.query.Get("size"))
	if err != nil {
		return nil, required("size")
	}
	c.entry.Size = &size
	g := c.groups[c.target()]
	if c.switches[AutoscalerBlocksResize] && g.autoscaled() {
		return nil, conditionNotMet("Resizing of autoscaled managed instance groups is not allowed.")
	}
	return &change{apply: func() { g.resize(c, int64(size)) }}, checkGroupSize(manager, int64(size))
}

// resize adds members with random names, or deletes members of the group's choosing: those not running go first.
func (g *group) resize(c *call, size int64) {
	for g.size() < size {
		name := g.manager().BaseInstanceName + "-" + strings.ToLower(rand.Text()[:4])
		if g.holderOf(name) == nil {
			g.addMember(name, c.entry.UserAgent, false)
		}
	}
	for _, spareBooted := range []bool{true, false} {
		for _, v := range g.members {
			if g.size() > size && !v.leaving() && (!spareBooted || !v.booted) {
				v.destroy(c.entry.UserAgent, c.deleteTime())
			}
		}
	}
	g.publish()
}

// holderOf returns the VM that has a name, in whichever zone.
func (p *project) holderOf(name string) *vm {
	for _, zones := range regionZones {
		for _, zone := range zones {
			if v := p.vms[p.root+"/zones/"+zone+"/instances/"+name]; v != nil {
				return v
			}
		}
	}
	return nil
}

func checkBatch(size int) error {
	if size == 0 || size > maxBatch {
		return invalid("resource.instances", size, "Must list between 1 and 1000 instances.")
	}
	return nil
}

func createInstances(
	c *call, manager *compute.InstanceGroupManager, body *compute.InstanceGroupManagersCreateInstancesRequest,
) (*change, error) {
	g := c.groups[c.target()]
	c.entry.Instances = nil
	for _, config := range body.Instances {
		c.entry.Instances = append(c.entry.Instances, config.Name)
		if config.PreservedState != nil {
			return nil, unsupported("preserved state")
		}
	}
	if err := cmp.Or(checkBatch(len(body.Instances)), checkGroupSize(manager, g.size()+int64(len(body.Instances)))); err != nil {
		return nil, err
	}
	if g.autoscaled() {
		return nil, conditionNotMet("Instances cannot be created by name in a managed instance group whose autoscaler is on.")
	}
	planned, seen := &change{}, map[string]bool{}
	var fresh []string
	for _, name := range c.entry.Instances {
		if err := checkName("resource.instances.name", name); err != nil {
			return nil, err
		}
		if seen[name] {
			return nil, invalid("resource.instances.name", name, "The name is listed twice.")
		}
		seen[name] = true
		switch holder := c.holderOf(name); {
		case holder == nil:
			fresh = append(fresh, name)
		case holder.group != g || c.switches[DuplicateIsResourceExists]:
			planned.err = alreadyExists(holder.self)
		default:
			planned.err = failure(http.StatusBadRequest, "memberAlreadyExists", "The instance '%s' is already a member of '%s'.", holder.self, g.self)
		}
	}
	if len(fresh) > 0 && (planned.err == nil || c.switches[PartialCreate]) {
		planned.apply = func() {
			for _, name := range fresh {
				g.addMember(name, c.entry.UserAgent, true)
			}
		}
	}
	return planned, nil
}

// forMembers plans act for each listed member. An entry that is no member, or is leaving, fails the whole call unless skip is set.
func (c *call) forMembers(entries []string, skip bool, act func(*vm)) (*change, error) {
	c.entry.Instances = nil
	for _, entry := range entries {
		c.entry.Instances = append(c.entry.Instances, path.Base(entry))
	}
	if err := checkBatch(len(entries)); err != nil {
		return nil, err
	}
	g, planned, byURL := c.groups[c.target()], &change{}, strings.Contains(entries[0], "/")
	var members []*vm
	for _, entry := range entries {
		if err := c.checkMemberEntry(entry, byURL); err != nil {
			return nil, err
		}
		v := g.members[path.Base(entry)]
		var why string
		switch {
		case v == nil || (byURL && !v.hasURL()) || (!byURL && v.hasURL() && c.switches[NamesOnlyForQueued]):
			why = "The instance is not a member of the instance group manager."
		case v.leaving():
			why = "The instance is already being deleted or abandoned."
		default:
			members = append(members, v)
			continue
		}
		if !skip {
			return nil, invalid("resource.instances", entry, why)
		}
		planned.warnings = append(planned.warnings, entry+": "+why)
	}
	planned.apply = func() {
		for _, v := range members {
			act(v)
		}
	}
	return planned, nil
}

func (c *call) checkMemberEntry(entry string, byURL bool) error {
	if strings.Contains(entry, "/") != byURL {
		return invalid("resource.instances", entry, "One request cannot list both URLs and names.")
	}
	if !byURL {
		return checkName("resource.instances", entry)
	}
	at, err := c.parse("resource.instances", entry, "instances")
	if err == nil && scopeOf(at) != c.scope {
		return invalid("resource.instances", entry, "The instance must be in the zone of the group.")
	}
	return err
}

func deleteInstances(
	c *call, _ *compute.InstanceGroupManager, body *compute.InstanceGroupManagersDeleteInstancesRequest,
) (*change, error) {
	return c.forMembers(body.Instances, body.SkipInstancesOnValidationError, func(v *vm) { v.destroy(c.entry.UserAgent, c.deleteTime()) })
}

func abandonInstances(
	c *call, _ *compute.InstanceGroupManager, body *compute.InstanceGroupManagersAbandonInstancesRequest,
) (*change, error) {
	return c.forMembers(body.Instances, false, func(v *vm) {
		if v.action != actionNone || !v.booted {
			// There is no running VM to keep.
			v.destroy(c.entry.UserAgent, c.deleteTime())
			return
		}
		v.note(EventAbandoned, c.entry.UserAgent)
		v.setAction(actionAbandoning)
		v.publishMember()
		c.after(c.OperationTime, v.leaveGroup)
	})
}

func recreateInstances(
	c *call, _ *compute.InstanceGroupManager, body *compute.InstanceGroupManagersRecreateInstancesRequest,
) (*change, error) {
	return c.forMembers(body.Instances, false, func(v *vm) {
		v.note(EventStopped, c.entry.UserAgent)
		v.config = v.group.config()
		v.recreate(true)
	})
}
