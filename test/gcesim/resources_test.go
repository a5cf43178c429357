package gcesim

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	compute "google.golang.org/api/compute/v1"
)

// clusterResources is a network with both kinds of load balancer, in an order in which they can be made.
var clusterResources = []struct{ collection, name, fields string }{
	{"global/networks", "net", `"autoCreateSubnetworks":false`},
	{"regions/us-central1/subnetworks", "sub", `"network":"global/networks/net","ipCidrRange":"10.0.0.0/24"`},
	{"regions/us-central1/routers", "router", `"network":"global/networks/net","nats":[{"name":"nat","natIpAllocateOption":"AUTO_ONLY",
		"sourceSubnetworkIpRangesToNat":"LIST_OF_SUBNETWORKS",
		"subnetworks":[{"name":"regions/us-central1/subnetworks/sub","sourceIpRangesToNat":["ALL_IP_RANGES"]}]}]`},
	{"global/firewalls", "wall", `"network":"global/networks/net","allowed":[{"IPProtocol":"TCP","ports":["6443"]}]`},
	{"zones/us-central1-a/instanceGroups", "cp", `"namedPorts":[{"name":"apiserver","port":6443}]`},
	{"global/addresses", "api", `"labels":{"a":"b"}`},
	{"global/healthChecks", "api", `"type":"HTTP","httpHealthCheck":{"port":6443}`},
	{"global/backendServices", "api", `"protocol":"TCP","healthChecks":["global/healthChecks/api"],"backends":[{"group":"zones/us-central1-a/instanceGroups/cp"}]`},
	{"global/targetTcpProxies", "api", `"service":"global/backendServices/api"`},
	{"global/forwardingRules", "api", `"target":"global/targetTcpProxies/api","IPAddress":"global/addresses/api","portRange":"443","labels":{"a":"b"}`},
	{"regions/us-central1/addresses", "in", `"addressType":"INTERNAL","subnetwork":"regions/us-central1/subnetworks/sub"`},
	{"regions/us-central1/healthChecks", "in", `"type":"TCP","tcpHealthCheck":{"port":6443}`},
	{"regions/us-central1/backendServices", "in", `"loadBalancingScheme":"INTERNAL","healthChecks":["regions/us-central1/healthChecks/in"]`},
	{"regions/us-central1/forwardingRules", "in", `"loadBalancingScheme":"INTERNAL","backendService":"regions/us-central1/backendServices/in",
		"ports":["6443"],"IPAddress":"regions/us-central1/addresses/in","subnetwork":"regions/us-central1/subnetworks/sub"`},
}

func (r *rig) addCluster() {
	for _, each := range clusterResources {
		r.do(r.send(http.MethodPost, each.collection, fmt.Sprintf(`{"name":%q,%s}`, each.name, each.fields)))
	}
}

func TestClusterResourcesGoOnlyInDependencyOrder(t *testing.T) {
	r := newRig(t)
	r.addCluster()
	for _, each := range clusterResources {
		at := each.collection + "/" + each.name
		var list struct{ Items []struct{ SelfLink string } }
		r.Expect(r.raw(http.MethodGet, "projects/demo/"+each.collection, "", &list)).To(Succeed())
		r.Expect(list.Items).To(ContainElement(HaveField("SelfLink", link("projects/demo/"+at))))
		if !slices.Contains([]string{"routers", "firewalls", "forwardingRules"}, collectionOf(at)) {
			r.Expect(r.outcome(r.send(http.MethodDelete, at, ""))).
				To(Equal(either(each.name == "net", "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", "400 resourceInUseByAnotherResource")), at)
		}
	}
	for _, each := range slices.Backward(clusterResources) {
		r.do(r.send(http.MethodDelete, each.collection+"/"+each.name, ""))
	}
	r.Expect(r.state().Resources).To(BeEmpty())
}

func TestClusterResourcesReadBackChanged(t *testing.T) {
	r := newRig(t)
	r.addCluster()
	rule, address := must(r.GlobalForwardingRules.Get(demo, "api").Do()), must(r.GlobalAddresses.Get(demo, "api").Do())
	r.Expect(rule).To(And(HaveField("PortRange", "443-443"), HaveField("Labels", BeEmpty()), HaveField("IPAddress", address.Address)))
	r.Expect(address.Status).To(Equal("IN_USE"))
	r.Expect(must(r.ForwardingRules.Get(demo, Region, "in").Do()).IPAddress).To(Equal("10.0.0.2"))
	relabel := &compute.GlobalSetLabelsRequest{Labels: map[string]string{"a": "b"}, LabelFingerprint: rule.LabelFingerprint}
	r.do(r.GlobalForwardingRules.SetLabels(demo, "api", relabel).Do())
	r.Expect(r.outcome(r.GlobalForwardingRules.SetLabels(demo, "api", relabel).Do())).To(Equal("412 conditionNotMet"))

	r.do(r.send(http.MethodPost, "global/backendServices", `{"name":"next"}`))
	r.do(r.send(http.MethodPost, "global/targetTcpProxies/api/setBackendService", `{"service":"global/backendServices/next"}`))
	r.do(r.BackendServices.Delete(demo, "api").Do())
	r.do(r.send(http.MethodPost, "global/targetTcpProxies", `{"name":"next","service":"global/backendServices/next"}`))
	r.do(r.send(http.MethodPost, "global/forwardingRules/api/setTarget", `{"target":"global/targetTcpProxies/next"}`))
	r.do(r.TargetTcpProxies.Delete(demo, "api").Do())

	r.Expect(must(r.Firewalls.Get(demo, "wall").Do()).Allowed[0].IPProtocol).To(Equal("tcp"))
	r.do(r.send(http.MethodPut, "global/firewalls/wall", `{"denied":[{"IPProtocol":"all"}],"priority":0}`))
	r.Expect(must(r.Firewalls.Get(demo, "wall").Do())).To(And(HaveField("Allowed", BeEmpty()), HaveField("Priority", BeZero())))
	r.do(r.send(http.MethodPatch, "regions/us-central1/routers/router", `{"nats":[]}`))
	r.Expect(must(r.Routers.Get(demo, Region, "router").Do()).Nats).To(BeEmpty())

	const sub = "regions/us-central1/subnetworks/sub"
	secondary := func(cidr string) string {
		return r.outcome(r.send(http.MethodPatch, sub, fmt.Sprintf(`{"fingerprint":%q,"secondaryIpRanges":[{"rangeName":"pods","ipCidrRange":%q}]}`,
			must(r.Subnetworks.Get(demo, Region, "sub").Do()).Fingerprint, cidr)))
	}
	r.Expect([]string{secondary("10.0.0.0/25"), secondary("10.1.0.0/16")}).To(Equal([]string{"400 invalid", ""}))
	r.Expect(r.outcome(r.send(http.MethodPatch, sub, `{"secondaryIpRanges":[]}`))).To(Equal("400 required"))
	r.Expect(r.outcome(r.send(http.MethodPost, sub+"/expandIpCidrRange", `{"ipCidrRange":"10.0.0.0/25"}`))).To(Equal("400 invalid"))
	r.do(r.send(http.MethodPost, sub+"/expandIpCidrRange", `{"ipCidrRange":"10.0.0.0/20"}`))
}

func TestASharedSubnetIsHeldByAnotherProjectsVM(t *testing.T) {
	r := newRig(t)
	r.Expect(r.control.AddProject(r.ctx, "host")).To(Succeed())
	r.do(r.Networks.Insert("host", &compute.Network{Name: "shared", AutoCreateSubnetworks: true}).Do())
	vm := instance("a")
	vm.NetworkInterfaces = []*compute.NetworkInterface{{Subnetwork: "projects/host/regions/us-central1/subnetworks/shared"}}
	r.do(r.Instances.Insert(demo, zoneA, vm).Do())

	r.do(r.InstanceGroups.Insert(demo, zoneA, &compute.InstanceGroup{Name: "cp"}).Do())
	change := func(verb string) string {
		return r.outcome(r.send(http.MethodPost, "zones/us-central1-a/instanceGroups/cp/"+verb, `{"instances":[{"instance":"`+urlOf("a")+`"}]}`))
	}
	joined := func() []*compute.InstanceWithNamedPorts {
		return must(r.InstanceGroups.ListInstances(demo, zoneA, "cp", &compute.InstanceGroupsListInstancesRequest{}).Do()).Items
	}
	r.Expect([]string{change("addInstances"), change("removeInstances"), change("removeInstances"), change("addInstances"), change("addInstances")}).
		To(Equal([]string{"", "", "400 memberNotFound", "", "400 memberAlreadyExists"}))
	r.Expect(joined()).To(HaveLen(1))
	r.Expect(r.outcome(r.Networks.Delete("host", "shared").Do())).To(Equal("RESOURCE_IN_USE_BY_ANOTHER_RESOURCE"))

	r.do(r.Instances.Delete(demo, zoneA, "a").Do())
	r.Expect(joined()).To(BeEmpty())
	r.do(r.InstanceGroups.Delete(demo, zoneA, "cp").Do())
	r.do(r.Networks.Delete("host", "shared").Do())
	r.Expect(must(r.control.Project("host").State(r.ctx)).Resources).To(BeEmpty())
}

func TestInstancesAndTheirDisks(t *testing.T) {
	r := newRig(t)
	request := instance("a")
	request.Disks[0].AutoDelete = false
	r.do(r.Instances.Insert(demo, zoneA, request).Do())
	vm := must(r.Instances.Get(demo, zoneA, "a").Do())
	r.Expect(vm.Disks[0].InitializeParams).To(BeNil())
	for _, want := range []string{"", "412 conditionNotMet"} {
		r.Expect(r.outcome(r.Instances.SetLabels(demo, zoneA, "a", &compute.InstancesSetLabelsRequest{LabelFingerprint: vm.LabelFingerprint}).Do())).To(Equal(want))
		r.Expect(r.outcome(r.Instances.SetTags(demo, zoneA, "a", &compute.Tags{Items: []string{"x"}, Fingerprint: vm.Tags.Fingerprint}).Do())).To(Equal(want))
		r.Expect(r.outcome(r.Instances.SetMetadata(demo, zoneA, "a", &compute.Metadata{Fingerprint: vm.Metadata.Fingerprint}).Do())).To(Equal(want))
	}
	r.Expect(must(r.Instances.Get(demo, zoneA, "a").Do())).To(And(
		HaveField("LabelFingerprint", "42WmSpB8rSM="), HaveField("Tags.Items", ConsistOf("x")), HaveField("Metadata.Items", BeEmpty())))

	image := must(r.Images.Get(demo, "node-v1").Do())
	r.do(r.Images.Delete(demo, "node-v1").Do())
	r.Expect(must(r.Disks.Get(demo, zoneA, "a").Do())).To(And(HaveField("SourceImage", ""), HaveField("SourceImageId", fmt.Sprint(image.Id))))
	r.do(r.Images.Deprecate(demo, "node-v3", &compute.DeprecationStatus{State: "DEPRECATED"}).Do())
	r.Expect(must(r.Images.GetFromFamily(demo, "node").Do()).Name).To(Equal("node-v2"))
	r.do(r.Images.Insert(demo, &compute.Image{Name: "node-v0", Family: "node"}).Do())
	r.Expect(must(r.ImageFamilyViews.Get(demo, zoneA, "node").Do()).Image.Name).To(Equal("node-v0"))

	// A leftover disk of the same name is attached in place of a new one.
	r.do(r.Instances.Delete(demo, zoneA, "a").Do())
	request.Disks[0].InitializeParams.SourceImage = "global/images/node-v2"
	r.do(r.Instances.Insert(demo, zoneA, request).Do())
	r.Expect(r.state().VMs[0].Image).To(Equal("node-v1"))
}

func TestBadTemplatesAreRefused(t *testing.T) {
	r := newRig(t)
	valid := string(encode(template("t", "node-v1"), nil))
	labels := map[string]string{}
	for i := range maxLabels + 1 {
		labels[fmt.Sprint("k", i)] = ""
	}
	for _, each := range []struct{ from, to, cause string }{
		{`"name":"t"`, `"name":"` + strings.Repeat("t", 64) + `"`, "resource.name"},
		{`"name":"t"`, `"Name":"t"`, `Unknown name "Name"`},
		{`"boot":true`, `"boots":true`, "resource.properties.disks[0]"},
		{`"team"`, `"a.b"`, "Label key 'a.b'"},
		{`"red"`, `"Red"`, "Label value 'Red'"},
		{`{"team":"red"}`, string(encode(labels, nil)), "at most 64"},
		{`"user-data"`, `"user data"`, "items[0].key"},
		{`join t`, strings.Repeat("x", maxMetadataValueBytes+1), "too large"},
		{`e2-medium`, `e9-huge`, "machineType"},
		{`e2-medium`, `zones/us-central1-a/machineTypes/e2-medium`, "Internal error"},
		{`node-v1`, `ghost`, "cannot be found"},
		{`"boot":true`, `"boot":true,"diskEncryptionKey":{"rawKey":"c2VjcmV0"}`, "customer-supplied"},
		{`"accessConfigs"`, `"subnetwork":"default","accessConfigs"`, "malformed"},
		{`"labels"`, `"scheduling":{"preemptible":true,"automaticRestart":true},"labels"`, "preemptible"},
	} {
		r.Expect(r.send(http.MethodPost, "global/instanceTemplates", strings.Replace(valid, each.from, each.to, 1))).Error().
			To(MatchError(ContainSubstring(each.cause)))
	}
	r.do(r.send(http.MethodPost, "global/instanceTemplates", valid))
}

func TestWhatIsUnknownIsLoud(t *testing.T) {
	r := newRig(t)
	for at, want := range map[string]string{
		"projects/demo/global/snapshots":                "501 notImplemented",
		"projects/demo/global/images?colour=red":        "400 invalid",
		"projects/demo/global/images?filter=colour%3Dx": "400 invalid",
		"projects/demo/global/images?fields=colour":     "400 invalidParameter",
		"projects/demo/zones/mars-1/instances":          "400 invalid",
		"projects/nowhere/global/images":                "404 notFound",
	} {
		r.Expect(refusal(0, r.raw(http.MethodGet, at, "", &noBody{}))).To(Equal(want), at)
	}
	r.Expect(must(r.control.Journal(r.ctx, 0))).To(And(HaveLen(6), HaveEach(HaveField("Error", Not(BeEmpty())))))
}
