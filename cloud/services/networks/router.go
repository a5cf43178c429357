package networks

import (
	"cmp"
	"context"
	"slices"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	"github.com/capg-pools/capg-pools/internal/converge"
	"github.com/capg-pools/capg-pools/internal/diff"
	"github.com/capg-pools/capg-pools/internal/names"
)

const defaultMinPorts = 64

func minPorts(spec *infrav1.GCPClusterSpec) int32 {
	return int32(cmp.Or(spec.Network.MinPortsPerVM, defaultMinPorts))
}

func router(ctx context.Context, p *converge.Pass) converge.Resource[*computepb.Router] {
	api, project, region := p.Clients.Routers, p.Spec.Project, p.Spec.Region
	name := names.Resource(p.Spec.NetworkName(), "router")
	nat := &computepb.RouterNat{
		Name:                          new(names.Resource(p.Spec.NetworkName(), "nat")),
		NatIpAllocateOption:           new("AUTO_ONLY"),
		SourceSubnetworkIpRangesToNat: new("ALL_SUBNETWORKS_ALL_IP_RANGES"),
		MinPortsPerVm:                 new(minPorts(p.Spec)),
	}
	return converge.Resource[*computepb.Router]{
		Name: "router " + name,
		Get: func() (*computepb.Router, error) {
			return api.Get(ctx, &computepb.GetRouterRequest{Project: project, Region: region, Router: name})
		},
		Insert: func() (*compute.Operation, error) {
			return api.Insert(ctx, &computepb.InsertRouterRequest{Project: project, Region: region, RouterResource: &computepb.Router{
				Name: &name, Description: p.Describe(""), Network: new(Path(p.Spec)), Nats: []*computepb.RouterNat{nat},
			}})
		},
		Delete: func() (*compute.Operation, error) {
			return api.Delete(ctx, &computepb.DeleteRouterRequest{Project: project, Region: region, Router: name})
		},
		Updates: func(actual *computepb.Router) []converge.Update {
			// A patch replaces every NAT, so other NATs and settings that the spec does not cover are sent back as they were.
			nats := actual.GetNats()
			var changes []diff.Change
			if i := slices.IndexFunc(nats, func(n *computepb.RouterNat) bool { return n.GetName() == nat.GetName() }); i >= 0 {
				changes = diff.Value("minPortsPerVm", cmp.Or(nats[i].GetMinPortsPerVm(), defaultMinPorts), nat.GetMinPortsPerVm())
				nats[i].MinPortsPerVm = nat.MinPortsPerVm
			} else {
				changes = diff.Value("nat", diff.Absent, nat.GetName())
				nats = append(nats, nat)
			}
			return []converge.Update{{Changes: changes, Call: func() (*compute.Operation, error) {
				return api.Patch(ctx, &computepb.PatchRouterRequest{Project: project, Region: region, Router: name, RouterResource: &computepb.Router{Nats: nats}})
			}}}
		},
	}
}
