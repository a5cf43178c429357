package instancegroups

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/capg-pools/capg-pools/cloud/gce"
)

const (
	memberFields = "managedInstances(name,id,instance,currentAction,version/instanceTemplate,lastAttempt),nextPageToken"
	// maxNamesInFilter keeps a URL short. Past it, the whole group is listed.
	maxNamesInFilter = 40
)

// Snapshot is what was read of a pool in one zone. Each of its lists is complete, but may lag.
type Snapshot struct {
	// Taken is when the last full read began.
	Taken time.Time
	// Group is nil when there is none.
	Group     *Group
	Members   map[string]Member
	Instances map[string]*Instance
}

// Member is a place in a group. It has no VM while one is being created or rebuilt.
type Member struct {
	// Action is Compute's currentAction, such as CREATING.
	Action string
	// Template is the name of the template that the member is meant to have. It is empty while it is being deleted.
	Template string
	HasVM    bool
	// Queued is true while the member has no URL, and can be deleted only by its bare name.
	Queued bool
	// Failure is why the last attempt to create it failed, or nil.
	Failure error
}

// Deleting reports whether the group is deleting the member.
func (m Member) Deleting() bool { return m.Action == "DELETING" }

// Rebuilding reports whether the group is repairing the member, which gives it a new boot disk.
func (m Member) Rebuilding() bool { return m.Action == "RECREATING" }

// Read returns a new snapshot, or an error and none. previous, if not nil, spares it the disks that it has seen.
func (s Service) Read(ctx context.Context, previous *Snapshot, now time.Time) (*Snapshot, error) {
	snapshot := &Snapshot{Taken: now, Members: map[string]Member{}, Instances: map[string]*Instance{}}
	var err error
	if snapshot.Group, err = s.Group(ctx); err != nil {
		return nil, err
	}
	if snapshot.Group == nil || !snapshot.Group.Ours {
		return snapshot, nil
	}

	members, err := gce.All(s.Clients.InstanceGroupManagers.ListManagedInstances(gce.WithFields(ctx, memberFields),
		&computepb.ListManagedInstancesInstanceGroupManagersRequest{Project: s.Clients.Project, Zone: s.Zone, InstanceGroupManager: s.Name()}))
	if err != nil {
		return nil, fmt.Errorf("listing the members of group %s: %w", s.Name(), err)
	}
	for _, member := range members {
		snapshot.Members[member.GetName()] = Member{
			Action:   member.GetCurrentAction(),
			Template: lastSegment(member.GetVersion().GetInstanceTemplate()),
			HasVM:    member.Id != nil,
			Queued:   member.GetInstance() == "",
			Failure:  gce.FromProblems(member.GetLastAttempt().GetErrors().GetErrors()),
		}
	}

	var known map[string]*Instance
	if previous != nil {
		known = previous.Instances
	}
	snapshot.Instances, err = s.listInstances(ctx, s.wholeGroupFilter(slices.Collect(maps.Keys(snapshot.Members))), known)
	if err != nil {
		return nil, err
	}
	return snapshot, nil
}

// Glance reads only the named VMs into snapshot, which it leaves alone on an error.
func (s Service) Glance(ctx context.Context, snapshot *Snapshot, vms []string) error {
	found, err := s.listInstances(ctx, s.filter(vms), snapshot.Instances)
	if err != nil {
		return err
	}
	for _, name := range vms {
		delete(snapshot.Instances, name)
	}
	maps.Copy(snapshot.Instances, found)
	return nil
}

// filter selects at least the named resources.
func (s Service) filter(resources []string) string {
	if len(resources) > maxNamesInFilter {
		return s.wholeGroupFilter(resources)
	}
	return nameFilter(nil, resources)
}

// wholeGroupFilter selects all that have the group's base name, and those of members that were named otherwise.
// It goes by name because a filter on a label would miss the VM whose label has drifted.
func (s Service) wholeGroupFilter(members []string) string {
	prefix := s.Pool.BaseInstanceName(s.Zone) + "-"
	others := slices.DeleteFunc(slices.Clone(members), func(name string) bool { return strings.HasPrefix(name, prefix) })
	return nameFilter([]string{regexp.QuoteMeta(prefix) + ".+"}, others)
}

func nameFilter(patterns, literals []string) string {
	for _, name := range literals {
		patterns = append(patterns, regexp.QuoteMeta(name))
	}
	return `name eq "` + strings.Join(patterns, "|") + `"`
}
