package gcesim

import (
	"encoding/json"
	"net/http"
	"path"
	"reflect"
	"slices"

	compute "google.golang.org/api/compute/v1"
)

func instanceGroupRoutes() []*route {
	groups := api{"instanceGroups", zonal, "instanceGroups"}
	listInstances := reading(groups.route("listInstances", http.MethodPost, "/{name}/listInstances"), listGroupInstances)
	listInstances.request = reflect.TypeFor[compute.InstanceGroupsListInstancesRequest]()
	return []*route{
		getRoute[compute.InstanceGroup](groups),
		listRoute[compute.InstanceGroupList](groups),
		aggregatedRoute[compute.InstanceGroupAggregatedList](groups),
		insertRoute(groups, admission[compute.InstanceGroup](admitInstanceGroup).insert),
		deleteRoute(groups, func(c *call, _ *compute.InstanceGroup) (*change, error) {
			return &change{deletes: true, finish: func() { delete(c.collections, c.target()+"/"+membersCollection) }}, c.checkUnused(c.target())
		}),
		listInstances.with(listParameters...),
		actionRoute(groups, "addInstances", func(c *call, g *compute.InstanceGroup, body *compute.InstanceGroupsAddInstancesRequest) (*change, error) {
			return c.changeGroupInstances(g, body.Instances, true)
		}),
		actionRoute(groups, "removeInstances", func(c *call, g *compute.InstanceGroup, body *compute.InstanceGroupsRemoveInstancesRequest) (*change, error) {
			return c.changeGroupInstances(g, body.Instances, false)
		}),
		editRoute(groups, "setNamedPorts", func(_ *call, g *compute.InstanceGroup, body *compute.InstanceGroupsSetNamedPortsRequest) error {
			if body.Fingerprint != "" && body.Fingerprint != g.Fingerprint {
				return conditionNotMet("Invalid fingerprint.")
			}
			g.NamedPorts = body.NamedPorts
			return nil
		}),
	}
}

func admitInstanceGroup(c *call, g, _ *compute.InstanceGroup) error {
	g.Size, g.ForceSendFields = 0, alsoSend(g.ForceSendFields, "Size")
	if g.Network == "" {
		return nil
	}
	return c.resolve("resource.network", &g.Network, "networks")
}

// managing returns the managed group behind the addressed instance group, or nil.
func (c *call) managing() *group { return c.groups[c.scope+"/instanceGroupManagers/"+c.name] }

func listGroupInstances(c *call) (*compute.InstanceGroupsListInstances, error) {
	g, err := current[compute.InstanceGroup](c)
	if err != nil {
		return nil, err
	}
	// Unknown fields pass here alone: Google's Go client sends its whole request as this body.
	var body compute.InstanceGroupsListInstancesRequest
	if err := json.Unmarshal(c.body, &body); err != nil && len(c.body) > 0 {
		return nil, err
	}
	owner := c.target()
	if managed := c.managing(); managed != nil {
		owner = managed.self
	}
	var items []item
	for _, listed := range c.items(owner+"/"+membersCollection, c.lag) {
		instance := lookup[compute.Instance](&c.store, c.scope+"/instances/"+listed.key)
		if instance != nil && (body.InstanceState != statusRunning || instance.Status == statusRunning) {
			listed.value = &compute.InstanceWithNamedPorts{Instance: instance.SelfLink, Status: instance.Status, NamedPorts: g.NamedPorts}
			items = append(items, listed)
		}
	}
	return listOf[compute.InstanceGroupsListInstances](c, kindOf[compute.InstanceGroupsListInstances](), items)
}

func (c *call) changeGroupInstances(g *compute.InstanceGroup, listed []*compute.InstanceReference, join bool) (*change, error) {
	if c.managing() != nil {
		return nil, invalid("instanceGroup", c.name, "A managed group changes through its manager.")
	}
	c.entry.Instances = nil
	var vms []*vm
	for _, reference := range listed {
		c.entry.Instances = append(c.entry.Instances, path.Base(reference.Instance))
		if err := c.resolve("resource.instances", &reference.Instance, "instances"); err != nil {
			return nil, err
		}
		at := unlink(reference.Instance)
		if scopeOf(at) != c.scope {
			return nil, invalid("resource.instances", at, "The instance must be in the zone of the group.")
		}
		v := c.vms[at]
		switch member := c.exists(c.target() + "/" + membersCollection + "/" + v.name()); {
		case join && member:
			return nil, failure(http.StatusBadRequest, "memberAlreadyExists", "The instance '%s' is already a member of '%s'.", at, c.target())
		case !join && !member:
			return nil, failure(http.StatusBadRequest, "memberNotFound", "The instance '%s' is not a member of '%s'.", at, c.target())
		case g.Network != "" && g.Network != v.instance().NetworkInterfaces[0].Network:
			return nil, invalid("resource.instances", at, "The instance must be in the network of the group.")
		}
		vms = append(vms, v)
	}
	return &change{apply: func() {
		for _, v := range vms {
			v.instanceGroups = slices.DeleteFunc(v.instanceGroups, func(joined string) bool { return joined == c.target() })
			if join {
				v.instanceGroups = append(v.instanceGroups, c.target())
			}
			c.setGroupInstance(c.target(), v.self, join)
		}
	}}, checkBatch(len(listed))
}

// setGroupInstance adds an instance to an unmanaged group or removes it. The first to join sets the group's network.
func (p *project) setGroupInstance(group, instance string, join bool) {
	members := group + "/" + membersCollection
	if join {
		p.put(members+"/"+path.Base(instance), &compute.InstanceReference{Instance: link(instance)})
	} else {
		p.remove(members + "/" + path.Base(instance))
	}
	update(&p.store, group, func(g *compute.InstanceGroup) {
		g.Size = int64(p.count(members))
		if join {
			nic := lookup[compute.Instance](&p.store, instance).NetworkInterfaces[0]
			g.Network, g.Subnetwork = nic.Network, nic.Subnetwork
		}
	})
}
