package firewalls

import (
	"cmp"
	"strconv"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	"github.com/capg-pools/capg-pools/cloud/services/networks"
	"github.com/capg-pools/capg-pools/internal/converge"
	"github.com/capg-pools/capg-pools/internal/names"
)

const (
	ingress         = "Ingress"
	defaultPriority = 1000
	everywhere      = "0.0.0.0/0"
)

// googleFrontEnds are the sources of health checks and of the external load balancer's connections.
var googleFrontEnds = []string{"35.191.0.0/16", "130.211.0.0/22"}

func desiredRules(p *converge.Pass) []*computepb.Firewall {
	cluster, spec := p.Owner.Name, p.Spec.Network.Firewall
	var rules []*computepb.Firewall

	if spec.DefaultRulesManagement != infrav1.RulesManagementUnmanaged {
		controlPlane, node := names.RoleTag(cluster, "control-plane"), names.RoleTag(cluster, "node")
		rules = append(rules, newRule(p, names.Resource("allow", cluster, "cluster"), infrav1.FirewallRule{
			Allowed:    []infrav1.FirewallDescriptor{{IPProtocol: "all"}},
			SourceTags: []string{controlPlane, node},
			TargetTags: []string{controlPlane, node},
		}))
		if p.Spec.LoadBalancer.LoadBalancerType != infrav1.LoadBalancerNone {
			rules = append(rules, newRule(p, names.Resource("allow", cluster, "healthchecks"), infrav1.FirewallRule{
				Allowed:      []infrav1.FirewallDescriptor{{IPProtocol: "TCP", Ports: []string{strconv.Itoa(int(p.Spec.BackendPort()))}}},
				SourceRanges: googleFrontEnds,
				TargetTags:   []string{controlPlane},
			}))
		}
	}

	for _, rule := range spec.FirewallRules {
		name := cmp.Or(rule.Name, strings.ToLower(cmp.Or(rule.Direction, ingress)))
		if rule.Name == "" || !strings.HasPrefix(name, cluster) {
			name = cluster + "-" + name
		}
		rules = append(rules, newRule(p, names.Resource(name), rule))
	}
	return rules
}

// newRule spells out Compute Engine's defaults, so that the rule reads back as it was written.
func newRule(p *converge.Pass, name string, spec infrav1.FirewallRule) *computepb.Firewall {
	direction := cmp.Or(spec.Direction, ingress)
	rule := &computepb.Firewall{
		Name:              &name,
		Description:       p.Describe(spec.Description),
		Network:           new(networks.Path(p.Spec)),
		Direction:         new(strings.ToUpper(direction)),
		Priority:          new(cmp.Or(spec.Priority, defaultPriority)),
		Disabled:          new(false),
		SourceRanges:      spec.SourceRanges,
		DestinationRanges: spec.DestinationRanges,
		SourceTags:        spec.SourceTags,
		TargetTags:        spec.TargetTags,
	}
	switch {
	case direction == ingress && len(spec.SourceRanges)+len(spec.SourceTags) == 0:
		rule.SourceRanges = []string{everywhere}
	case direction != ingress && len(spec.DestinationRanges) == 0:
		rule.DestinationRanges = []string{everywhere}
	}
	for _, entry := range spec.Allowed {
		rule.Allowed = append(rule.Allowed, &computepb.Allowed{IPProtocol: new(strings.ToLower(entry.IPProtocol)), Ports: entry.Ports})
	}
	for _, entry := range spec.Denied {
		rule.Denied = append(rule.Denied, &computepb.Denied{IPProtocol: new(strings.ToLower(entry.IPProtocol)), Ports: entry.Ports})
	}
	return rule
}
