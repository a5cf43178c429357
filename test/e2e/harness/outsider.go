package harness

import (
	"context"
	"io"
	"maps"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/onsi/gomega"
	"google.golang.org/api/option"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/capg-pools/capg-pools/test/gcesim"
)

// Google returns Google's real client for someone other than the provider: Google(c, compute.NewInstancesRESTClient).
func Google[T io.Closer](c *Cluster, newClient func(context.Context, ...option.ClientOption) (T, error)) T {
	c.t.Helper()
	google, err := newClient(c.Ctx, option.WithEndpoint(c.Env.GCEURL), option.WithHTTPClient(c.Sim.HTTPClient(c.Env.GCEToken)))
	c.Must(err)
	c.t.Cleanup(func() { c.Must(google.Close()) })
	return google
}

// Await waits for a Compute write to succeed: c.Await(instances.Stop(c.Ctx, request)).
func (c *Cluster) Await(operation *compute.Operation, err error) {
	c.t.Helper()
	c.Must(err)
	// Wait alone would back off for seconds.
	c.Eventually(func() bool {
		c.Must(operation.Poll(c.Ctx))
		return operation.Done()
	}).WithPolling(200*time.Millisecond).Should(gomega.BeTrue(), "operation %s is done", operation.Name())
}

// Groups returns the pool's managed instance groups.
func (p *Pool) Groups() (groups []gcesim.Group) {
	p.c.t.Helper()
	state := p.State()
	for _, group := range p.c.Cloud().Groups {
		if state.OwnsName(group.Name) {
			groups = append(groups, group)
		}
	}
	return groups
}

// AutoscalerAdd grows a group as the cluster autoscaler's GCE provider does, and names the new VMs.
func (c *Cluster) AutoscalerAdd(group gcesim.Group, count int) (names []string) {
	c.t.Helper()
	request := &computepb.InstanceGroupManagersCreateInstancesRequest{}
	for range count {
		name := group.BaseInstanceName + "-" + rand.String(4)
		names = append(names, name)
		request.Instances = append(request.Instances, &computepb.PerInstanceConfig{Name: &name})
	}
	c.Await(Google(c, compute.NewInstanceGroupManagersRESTClient).CreateInstances(c.Ctx, &computepb.CreateInstancesInstanceGroupManagerRequest{
		Project: c.Project, Zone: group.Zone, InstanceGroupManager: group.Name, InstanceGroupManagersCreateInstancesRequestResource: request,
	}))
	return names
}

// AutoscalerRemove deletes a VM through its group, as the cluster autoscaler's GCE provider does, but without a drain.
func (c *Cluster) AutoscalerRemove(vm gcesim.VM) {
	c.t.Helper()
	c.Await(Google(c, compute.NewInstanceGroupManagersRESTClient).DeleteInstances(c.Ctx, &computepb.DeleteInstancesInstanceGroupManagerRequest{
		Project: c.Project, Zone: vm.Zone, InstanceGroupManager: vm.Group,
		InstanceGroupManagersDeleteInstancesRequestResource: &computepb.InstanceGroupManagersDeleteInstancesRequest{
			Instances: []string{"zones/" + vm.Zone + "/instances/" + vm.Name},
		},
	}))
}

// EditVMLabels changes a VM's labels as another tool would.
func (c *Cluster) EditVMLabels(vm gcesim.VM, edit func(labels map[string]string)) {
	c.t.Helper()
	instances := Google(c, compute.NewInstancesRESTClient)
	var operation *compute.Operation
	// The provider may relabel the VM between the read and the write.
	c.Eventually(func() error {
		live, err := instances.Get(c.Ctx, &computepb.GetInstanceRequest{Project: c.Project, Zone: vm.Zone, Instance: vm.Name})
		if err != nil {
			return err
		}
		labels := map[string]string{}
		maps.Copy(labels, live.GetLabels())
		edit(labels)
		operation, err = instances.SetLabels(c.Ctx, &computepb.SetLabelsInstanceRequest{
			Project: c.Project, Zone: vm.Zone, Instance: vm.Name,
			InstancesSetLabelsRequestResource: &computepb.InstancesSetLabelsRequest{Labels: labels, LabelFingerprint: live.LabelFingerprint},
		})
		return err
	}).WithTimeout(2 * PollInterval).Should(gomega.Succeed())
	c.Await(operation, nil)
}
