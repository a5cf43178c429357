package gcesim

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	compute "google.golang.org/api/compute/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
)

const (
	demo  = DemoProject
	zoneA = "us-central1-a"
	zoneB = "us-central1-b"
	agent = "gcesim-test"
)

func TestMain(m *testing.M) {
	if err := os.Setenv("GCE_METADATA_HOST", "127.0.0.1:1"); err != nil {
		panic(err)
	}
	SetDefaultEventuallyTimeout(30 * time.Second)
	m.Run()
}

// rig is a simulator with clients whose every exchange is checked against the discovery document.
type rig struct {
	*WithT
	*compute.Service
	ctx     context.Context
	server  *Server
	control *Client
	http    *http.Client
	guest   *recordingGuest
}

func newRig(t *testing.T, switches ...Switch) *rig {
	return newTimedRig(t, Options{BootTime: 10 * time.Millisecond, DeleteTime: 10 * time.Millisecond, OperationTime: time.Millisecond}, switches...)
}

func newTimedRig(t *testing.T, options Options, switches ...Switch) *rig {
	t.Parallel()
	r := &rig{WithT: NewWithT(t), ctx: t.Context(), guest: &recordingGuest{}}
	options.Guest = r.guest
	r.server = must(Start(options))
	t.Cleanup(r.server.Close)
	r.control = r.server.Client()
	r.http = &http.Client{Transport: conforming{t: t, next: r.server.HTTPClient().Transport}}
	r.connect()
	r.flip(switches...)
	return r
}

func (r *rig) connect() {
	r.Service = must(compute.NewService(r.ctx, option.WithHTTPClient(r.http), option.WithEndpoint(r.server.URL+"/compute/v1/")))
	r.UserAgent = agent
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *rig) flip(switches ...Switch) {
	for _, name := range switches {
		r.Expect(r.control.SetSwitches(r.ctx, map[Switch]bool{name: true})).To(Succeed())
	}
}

// conforming fails the test when an accepted request or its reply departs from the discovery document.
type conforming struct {
	t    *testing.T
	next http.RoundTripper
}

var methodByPattern = sync.OnceValue(func() func(*http.Request) string {
	mux, ids := http.NewServeMux(), map[string]string{}
	for _, r := range routes() {
		pattern := r.verb + " /compute/v1/" + r.pattern
		ids[pattern] = r.id
		mux.Handle(pattern, http.NotFoundHandler())
	}
	return func(request *http.Request) string {
		_, pattern := mux.Handler(request)
		return ids[pattern]
	}
})

func (c conforming) RoundTrip(request *http.Request) (*http.Response, error) {
	var sent []byte
	if request.GetBody != nil {
		sent = must(io.ReadAll(must(request.GetBody())))
	}
	response, err := c.next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusOK {
		return response, err
	}
	received, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(received))
	d, id := must(discovery()), methodByPattern()(request)
	m, _ := d.method(id)
	var in, out any
	if err := json.Unmarshal(received, &out); err != nil {
		c.t.Errorf("%s: %v", id, err)
	}
	found := d.violations("reply", out, m.Response)
	if json.Unmarshal(sent, &in) == nil {
		found = append(found, d.violations("request", in, m.Request)...)
	}
	if len(found) > 0 {
		c.t.Errorf("%s: %v", id, found)
	}
	return response, nil
}

type recordingGuest struct {
	mu     sync.Mutex
	calls  []string
	booted VM
}

func (g *recordingGuest) hear(call string, vm VM) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls = append(g.calls, call+" "+vm.Name)
	if call == "booted" {
		g.booted = vm
	}
}

func (g *recordingGuest) Booted(vm VM)  { g.hear("booted", vm) }
func (g *recordingGuest) Stopped(vm VM) { g.hear("stopped", vm) }
func (g *recordingGuest) Deleted(vm VM) { g.hear("deleted", vm) }

func (*recordingGuest) EvictablePods(vm VM) []string {
	if strings.HasSuffix(vm.Name, "busy") {
		return []string{"default/web"}
	}
	return nil
}

func (g *recordingGuest) heard() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.calls)
}

func (g *recordingGuest) lastBooted() VM {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.booted
}

// refusal spells an error as its status and reason, or "" for none.
func refusal[T any](_ T, err error) string {
	var refused *googleapi.Error
	switch {
	case err == nil:
		return ""
	case errors.As(err, &refused) && len(refused.Errors) == 1:
		return fmt.Sprint(refused.Code, " ", refused.Errors[0].Reason)
	default:
		return err.Error()
	}
}

// raw sends a request to a path or a self link, and decodes the reply.
func (r *rig) raw(verb, at, body string, into any) error {
	request := must(http.NewRequestWithContext(r.ctx, verb, r.server.URL+"/compute/v1/"+unlink(at), strings.NewReader(body)))
	response, err := r.http.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if err := googleapi.CheckResponse(response); err != nil {
		return err
	}
	return json.NewDecoder(response.Body).Decode(into)
}

// send makes a write to a path in the demo project.
func (r *rig) send(verb, at, body string) (*compute.Operation, error) {
	operation := &compute.Operation{}
	if err := r.raw(verb, "projects/demo/"+at, body, operation); err != nil {
		return nil, err
	}
	return operation, nil
}

func (r *rig) await(operation *compute.Operation) *compute.Operation {
	for operation.Status != "DONE" {
		r.Expect(r.raw(http.MethodPost, operation.SelfLink+"/wait", "", operation)).To(Succeed())
	}
	return operation
}

// outcome is a write's refusal, the code that its operation fails with, or "".
func (r *rig) outcome(operation *compute.Operation, err error) string {
	if err != nil {
		return refusal(operation, err)
	}
	if failed := r.await(operation).Error; failed != nil {
		return failed.Errors[0].Code
	}
	return ""
}

// do requires a write to succeed.
func (r *rig) do(operation *compute.Operation, err error) {
	r.THelper()
	r.Expect(err).NotTo(HaveOccurred())
	r.Expect(r.await(operation).Error).To(BeNil())
}

func (r *rig) state() State { return must(r.control.State(r.ctx)) }

func (r *rig) events(name string) []string {
	var events []string
	for _, entry := range must(r.control.Journal(r.ctx, 0)) {
		if entry.Name == name {
			events = append(events, entry.Event)
		}
	}
	return events
}

func template(name, image string) *compute.InstanceTemplate {
	return &compute.InstanceTemplate{Name: name, Properties: &compute.InstanceProperties{
		MachineType: "e2-medium",
		Labels:      map[string]string{"team": "red"},
		Metadata:    &compute.Metadata{Items: []*compute.MetadataItems{{Key: "user-data", Value: new("join " + name)}}},
		Disks: []*compute.AttachedDisk{{Boot: true, AutoDelete: true, InitializeParams: &compute.AttachedDiskInitializeParams{
			SourceImage: "projects/demo/global/images/" + image,
		}}},
		NetworkInterfaces: []*compute.NetworkInterface{{AccessConfigs: []*compute.AccessConfig{{}}}},
	}}
}

func instance(name string) *compute.Instance {
	request := instanceFrom(template(name, "node-v1"), "zones/"+zoneA)
	request.Name = name
	return request
}

// addPool makes template t1 and the empty group pool in zoneA.
func (r *rig) addPool(image string) {
	r.THelper()
	r.do(r.InstanceTemplates.Insert(demo, template("t1", image)).Do())
	r.do(r.InstanceGroupManagers.Insert(demo, zoneA, &compute.InstanceGroupManager{
		Name: "pool", InstanceTemplate: "global/instanceTemplates/t1", ListManagedInstancesResults: "PAGINATED",
		InstanceLifecyclePolicy: &compute.InstanceGroupManagerInstanceLifecyclePolicy{ForceUpdateOnRepair: "YES"},
		ForceSendFields:         []string{"TargetSize"},
	}).Do())
}

func (r *rig) createCall(names ...string) *compute.InstanceGroupManagersCreateInstancesCall {
	request := &compute.InstanceGroupManagersCreateInstancesRequest{}
	for _, name := range names {
		request.Instances = append(request.Instances, &compute.PerInstanceConfig{Name: name})
	}
	return r.InstanceGroupManagers.CreateInstances(demo, zoneA, "pool", request)
}

func (r *rig) create(names ...string) (*compute.Operation, error) { return r.createCall(names...).Do() }

func (r *rig) deleteMembers(skip bool, entries ...string) (*compute.Operation, error) {
	return r.InstanceGroupManagers.DeleteInstances(demo, zoneA, "pool",
		&compute.InstanceGroupManagersDeleteInstancesRequest{Instances: entries, SkipInstancesOnValidationError: skip}).Do()
}

func urlOf(name string) string { return "zones/" + zoneA + "/instances/" + name }

func (r *rig) pool() *compute.InstanceGroupManager {
	return must(r.InstanceGroupManagers.Get(demo, zoneA, "pool").Do())
}

func (r *rig) members() []*compute.ManagedInstance {
	return must(r.InstanceGroupManagers.ListManagedInstances(demo, zoneA, "pool").Do()).ManagedInstances
}

func (r *rig) settle() {
	r.THelper()
	r.Eventually(func() bool { return r.pool().Status.IsStable }).Should(BeTrue())
}

func (r *rig) useTemplate(name, image string) {
	r.THelper()
	r.do(r.InstanceTemplates.Insert(demo, template(name, image)).Do())
	r.do(r.InstanceGroupManagers.Patch(demo, zoneA, "pool", &compute.InstanceGroupManager{InstanceTemplate: "global/instanceTemplates/" + name}).Do())
}
