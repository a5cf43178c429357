package webhooks

import (
	"maps"
	"net/netip"
	"slices"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation/field"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	"github.com/capg-pools/capg-pools/internal/names"
)

const legalName = "must be lower-case letters, digits and inner hyphens, starting with a letter"

// validateNetwork is not for templates, which may hold placeholders.
func validateNetwork(network infrav1.NetworkSpec, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	for i, subnet := range network.Subnets {
		for _, name := range slices.Sorted(maps.Keys(subnet.SecondaryCIDRBlocks)) {
			at, block := path.Child("subnets").Index(i).Child("secondaryCidrBlocks").Key(name), subnet.SecondaryCIDRBlocks[name]
			if !names.IsLegal(name) {
				errs = append(errs, field.Invalid(at, name, legalName))
			}
			if !isRange(block) {
				errs = append(errs, field.Invalid(at, block, "must be a range such as 10.4.0.0/14"))
			}
		}
	}
	for i, rule := range network.Firewall.FirewallRules {
		errs = append(errs, validateFirewallRule(rule, path.Child("firewall", "firewallRules").Index(i))...)
	}
	return errs
}

func validateFirewallRule(rule infrav1.FirewallRule, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	each := func(at *field.Path, values []string, valid func(string) bool, want string) {
		for i, value := range values {
			if !valid(value) {
				errs = append(errs, field.Invalid(at.Index(i), value, want))
			}
		}
	}
	const (
		addresses = "must be an address, or a range such as 192.0.2.0/24"
		ports     = "must be a port up to 65535, or a range of them with the lower one first"
	)
	each(path.Child("sourceRanges"), rule.SourceRanges, isAddressOrRange, addresses)
	each(path.Child("destinationRanges"), rule.DestinationRanges, isAddressOrRange, addresses)
	each(path.Child("sourceTags"), rule.SourceTags, names.IsLegal, legalName)
	each(path.Child("targetTags"), rule.TargetTags, names.IsLegal, legalName)
	for i, traffic := range rule.Allowed {
		each(path.Child("allowed").Index(i).Child("ports"), traffic.Ports, isPortRange, ports)
	}
	for i, traffic := range rule.Denied {
		each(path.Child("denied").Index(i).Child("ports"), traffic.Ports, isPortRange, ports)
	}
	return errs
}

func isRange(text string) bool {
	_, err := netip.ParsePrefix(text)
	return err == nil
}

func isAddressOrRange(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil || isRange(text)
}

func isPortRange(text string) bool {
	_, err := utilnet.ParsePortRange(text)
	return err == nil
}
