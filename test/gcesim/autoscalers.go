package gcesim

import (
	"net/http"

	compute "google.golang.org/api/compute/v1"
)

// An autoscaler here only forbids what a real one forbids. A test plays its decisions with resize.
func autoscalerRoutes() []*route {
	autoscalers := api{"autoscalers", zonal, "autoscalers"}
	return []*route{
		getRoute[compute.Autoscaler](autoscalers),
		listRoute[compute.AutoscalerList](autoscalers),
		aggregatedRoute[compute.AutoscalerAggregatedList](autoscalers),
		insertRoute(autoscalers, insertAutoscaler),
		writing(autoscalers.route("patch", http.MethodPatch, ""), patchAutoscaler).with("autoscaler"),
		deleteRoute(autoscalers, func(c *call, autoscaler *compute.Autoscaler) (*change, error) {
			return &change{deletes: true, finish: func() {
				c.remove(c.target())
				c.groups[unlink(autoscaler.Target)].publish()
			}}, nil
		}),
	}
}

func insertAutoscaler(c *call, autoscaler *compute.Autoscaler) (*change, error) {
	planned, err := admission[compute.Autoscaler](admitAutoscaler).insert(c, autoscaler)
	if err == nil {
		planned.apply = c.groups[unlink(autoscaler.Target)].publish
	}
	return planned, err
}

// patchAutoscaler finds its autoscaler by a query parameter, unlike every other patch.
func patchAutoscaler(c *call, body *compute.Autoscaler) (*change, error) {
	c.name = c.query.Get("autoscaler")
	fallback(&c.name, body.Name)
	c.entry.Resource = c.name
	return onExisting(admission[compute.Autoscaler](admitAutoscaler).patch)(c, body)
}

func admitAutoscaler(c *call, autoscaler, old *compute.Autoscaler) error {
	if err := c.resolve("resource.target", &autoscaler.Target, "instanceGroupManagers"); err != nil {
		return err
	}
	g, policy := c.groups[unlink(autoscaler.Target)], autoscaler.AutoscalingPolicy
	switch {
	case scopeOf(unlink(autoscaler.Target)) != c.scope || (old != nil && old.Target != autoscaler.Target):
		return invalid("resource.target", autoscaler.Target, "The target must be in the same zone and cannot change.")
	case old == nil && g.autoscaler() != nil:
		return inUse(g.self, unlink(g.autoscaler().SelfLink))
	case policy == nil:
		return required("resource.autoscalingPolicy")
	}
	autoscaler.Status = "ACTIVE"
	fallback(&policy.Mode, "ON")
	fallback(&policy.CoolDownPeriodSec, 60)
	return checkEnum("resource.autoscalingPolicy.mode", policy.Mode, "ON", "OFF", "ONLY_SCALE_OUT", "ONLY_UP")
}

// autoscaler returns the autoscaler that targets the group, or nil.
func (g *group) autoscaler() *compute.Autoscaler {
	for user := range g.users[g.self] {
		if autoscaler := lookup[compute.Autoscaler](&g.store, user); autoscaler != nil {
			return autoscaler
		}
	}
	return nil
}

func (g *group) autoscaled() bool {
	autoscaler := g.autoscaler()
	return autoscaler != nil && autoscaler.AutoscalingPolicy.Mode != "OFF"
}
