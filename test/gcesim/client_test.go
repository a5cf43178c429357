package gcesim

import (
	"errors"
	"net/http"
	"slices"
	"testing"

	"cloud.google.com/go/auth/credentials"
	"cloud.google.com/go/auth/httptransport"
	apiv1 "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/googleapis/gax-go/v2/callctx"
	. "github.com/onsi/gomega"
	compute "google.golang.org/api/compute/v1"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"
)

func collect[T any](next func() (T, error)) []T {
	var values []T
	for {
		value, err := next()
		if errors.Is(err, iterator.Done) {
			return values
		}
		values = append(values, must(value, err))
	}
}

func TestAPoolsLifeThroughGooglesClient(t *testing.T) {
	r := newRig(t, ShortPages)
	options := []option.ClientOption{option.WithEndpoint(r.server.URL), option.WithHTTPClient(r.http)}
	templates := must(apiv1.NewInstanceTemplatesRESTClient(r.ctx, options...))
	groups := must(apiv1.NewInstanceGroupManagersRESTClient(r.ctx, options...))
	instances := must(apiv1.NewInstancesRESTClient(r.ctx, options...))
	finish := func(operation *apiv1.Operation, err error) {
		t.Helper()
		r.Expect(err).NotTo(HaveOccurred())
		r.Eventually(func() (bool, error) {
			err := operation.Poll(r.ctx)
			return operation.Done(), err
		}).Should(BeTrue())
	}

	finish(templates.Insert(r.ctx, &computepb.InsertInstanceTemplateRequest{Project: demo, InstanceTemplateResource: &computepb.InstanceTemplate{
		Name: new("t1"), Properties: &computepb.InstanceProperties{
			MachineType: new("t2a-standard-4"), Labels: map[string]string{"team": "red"},
			Metadata:          &computepb.Metadata{Items: []*computepb.Items{{Key: new("user-data"), Value: new("join")}}},
			NetworkInterfaces: []*computepb.NetworkInterface{{Subnetwork: new("regions/us-central1/subnetworks/default")}},
			Disks: []*computepb.AttachedDisk{{Boot: new(true), AutoDelete: new(true), InitializeParams: &computepb.AttachedDiskInitializeParams{
				SourceImage: new("projects/demo/global/images/family/node"), DiskSizeGb: new(int64(30)), Labels: map[string]string{"disk": "yes"},
			}}},
		},
	}}))
	finish(groups.Insert(r.ctx, &computepb.InsertInstanceGroupManagerRequest{Project: demo, Zone: zoneA, InstanceGroupManagerResource: &computepb.InstanceGroupManager{
		Name: new("pool"), InstanceTemplate: new("global/instanceTemplates/t1"), TargetSize: new(int32(0)), ListManagedInstancesResults: new("PAGINATED"),
	}}))
	finish(groups.CreateInstances(r.ctx, &computepb.CreateInstancesInstanceGroupManagerRequest{
		Project: demo, Zone: zoneA, InstanceGroupManager: "pool",
		InstanceGroupManagersCreateInstancesRequestResource: &computepb.InstanceGroupManagersCreateInstancesRequest{
			Instances: []*computepb.PerInstanceConfig{{Name: new("a")}, {Name: new("b")}, {Name: new("c-busy")}},
		},
	}))
	r.Eventually(r.guest.heard).Should(HaveLen(3))
	booted := r.guest.lastBooted()
	r.Expect(booted).To(And(HaveField("Image", "node-v3"), HaveField("KubeletVersion", "v1.34.3"), HaveField("Architecture", "arm64"),
		HaveField("CPUs", int64(4)), HaveField("InternalIP", HavePrefix("10.128.0.")), HaveField("DiskLabels", Equal(map[string]string{"disk": "yes"}))))
	r.Expect(booted.Metadata).To(And(HaveKeyWithValue("user-data", "join"),
		HaveKeyWithValue("created-by", MatchRegexp(`^projects/\d+/zones/us-central1-a/instanceGroupManagers/pool$`))))

	members := collect(groups.ListManagedInstances(r.ctx,
		&computepb.ListManagedInstancesInstanceGroupManagersRequest{Project: demo, Zone: zoneA, InstanceGroupManager: "pool"}).Next)
	r.Expect(members).To(And(HaveLen(3), HaveEach(HaveField("GetInstanceStatus()", "RUNNING"))))
	masked := callctx.SetHeaders(r.ctx, callctx.XGoogFieldMaskHeader, "items.id,nextPageToken")
	listed := collect(instances.List(masked, &computepb.ListInstancesRequest{Project: demo, Zone: zoneA, Filter: new("labels.team = red")}).Next)
	r.Expect(listed).To(And(HaveLen(3), HaveEach(HaveField("Name", BeNil()))))
	r.Expect(listed[2].GetId()).To(Equal(members[2].GetId()))

	// This call's body departs from the discovery document, so it goes unchecked.
	plain := must(apiv1.NewInstanceGroupsRESTClient(r.ctx, option.WithEndpoint(r.server.URL), option.WithHTTPClient(r.server.HTTPClient())))
	r.Expect(collect(plain.ListInstances(r.ctx, &computepb.ListInstancesInstanceGroupsRequest{Project: demo, Zone: zoneA, InstanceGroup: "pool"}).Next)).To(HaveLen(3))

	deleteTemplate := &computepb.DeleteInstanceTemplateRequest{Project: demo, InstanceTemplate: "t1"}
	r.Expect(refusal(templates.Delete(r.ctx, deleteTemplate))).To(Equal("400 resourceInUseByAnotherResource"))
	offset := r.state().Seq
	finish(groups.Delete(r.ctx, &computepb.DeleteInstanceGroupManagerRequest{Project: demo, Zone: zoneA, InstanceGroupManager: "pool"}))
	finish(templates.Delete(r.ctx, deleteTemplate))
	r.Expect(r.state().Resources).To(BeEmpty())
	r.Expect(r.events("a")).To(Equal([]string{"created", "running", "deleting", "deleted"}))
	r.Eventually(r.guest.heard).Should(ContainElement("deleted a"))
	r.Expect(slices.DeleteFunc(r.guest.heard(), func(call string) bool { return call[len(call)-2:] != " a" })).
		To(Equal([]string{"booted a", "stopped a", "deleted a"}))

	journal := must(r.control.Journal(r.ctx, offset))
	r.Expect(journal[0]).To(And(HaveField("Method", "compute.instanceGroupManagers.delete"), HaveField("Resource", "pool"), HaveField("Applied", true)))
	r.Expect(journal).To(ContainElements(
		And(HaveField("Event", "deleting"), HaveField("Name", "c-busy"), HaveField("Group", "pool"), HaveField("Pods", ConsistOf("default/web"))),
		And(HaveField("Event", "deleting"), HaveField("Name", "a"), HaveField("UserAgent", journal[0].UserAgent), HaveField("Pods", Equal([]string{})))))
}

func TestKeysSignInUntilRevoked(t *testing.T) {
	for name, selfSigned := range map[string]bool{"token endpoint": false, "self-signed JWT": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Expect(r.control.AddProject(r.ctx, "other")).To(Succeed())
			key := must(r.control.IssueKey(r.ctx, demo))
			client := must(httptransport.NewClient(&httptransport.Options{
				BaseRoundTripper: r.control.http.Transport,
				Credentials: must(credentials.NewCredentialsFromJSON(credentials.ServiceAccount, key.JSON, &credentials.DetectOptions{
					Scopes: []string{compute.ComputeScope}, UseSelfSignedJWT: selfSigned, Client: r.control.http,
				})),
			}))
			zoneIn := func(project string, client *http.Client) string {
				service := must(compute.NewService(r.ctx, option.WithHTTPClient(client), option.WithEndpoint(r.BasePath)))
				return refusal(service.Zones.Get(project, zoneA).Do())
			}

			r.Expect(zoneIn(demo, client)).To(BeEmpty())
			r.Expect(must(r.control.Journal(r.ctx, 0))).To(ConsistOf(HaveField("Principal", key.Email)))
			r.Expect(zoneIn("other", client)).To(Equal("403 forbidden"))
			r.Expect(zoneIn(demo, r.control.HTTPClient("made-up"))).To(Equal("401 authError"))
			r.Expect(zoneIn(demo, r.control.http)).To(Equal("401 authError"))
			r.Expect(r.control.RevokeKey(r.ctx, key.ID)).To(Succeed())
			r.Expect(zoneIn(demo, client)).To(Equal("401 authError"))
		})
	}
}

func TestProjectsAreSeparate(t *testing.T) {
	r := newRig(t)
	r.Expect(r.control.AddProject(r.ctx, "other")).To(Succeed())
	other := r.control.Project("other")
	r.Expect(other.AddFault(r.ctx, Fault{Method: "compute.images.*", Status: 500})).To(Succeed())
	r.Expect(other.SetCapacity(r.ctx, zoneA, 0)).To(Succeed())
	r.Expect(r.control.Project(demo).ClearFaults(r.ctx)).To(Succeed())

	r.Expect(refusal(r.Images.Get("other", "node-v1").Do())).To(Equal("500 backendError"))
	r.Expect(refusal(r.Images.Get(demo, "node-v1").Do())).To(BeEmpty())
	r.do(r.Instances.Insert(demo, zoneA, instance("a")).Do())
	r.Expect(r.outcome(r.Instances.Insert("other", zoneA, instance("a")).Do())).To(Equal("ZONE_RESOURCE_POOL_EXHAUSTED"))
	r.Expect(r.state().Resources).To(Equal([]string{"zones/us-central1-a/disks/a", "zones/us-central1-a/instances/a"}))
	r.Expect(must(other.State(r.ctx)).Resources).To(BeEmpty())
	r.Expect(must(other.Journal(r.ctx, 0))).To(HaveEach(HaveField("Project", "other")))
}

func TestControlRoutesRefuseMistakes(t *testing.T) {
	r := newRig(t)
	for cause, err := range map[string]error{
		"already exists":    r.control.AddProject(r.ctx, demo),
		"projects/nowhere":  r.control.Project("nowhere").SetCapacity(r.ctx, zoneA, 1),
		"Unknown zone":      r.control.SetCapacity(r.ctx, "mars-1", 1),
		"Unknown switch":    r.control.SetSwitches(r.ctx, map[Switch]bool{"nope": true}),
		"matches no method": r.control.AddFault(r.ctx, Fault{Method: "compute.instance.list", Status: 500}),
		"status, drop":      r.control.AddFault(r.ctx, Fault{Method: "*"}),
		"instances/ghost":   r.control.Preempt(r.ctx, zoneA, "ghost"),
	} {
		r.Expect(err).To(MatchError(ContainSubstring(cause)))
	}
}
