package gcesim

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	compute "google.golang.org/api/compute/v1"
)

// shape maps the paths of a JSON object's values to their types.
type shape map[string]string

func (s shape) add(at string, value any) {
	s[at] = fmt.Sprintf("%T", value)
	switch v := value.(type) {
	case map[string]any:
		for name, child := range v {
			s.add(at+"/"+name, child)
		}
	case []any:
		for _, child := range v {
			s.add(at+"/*", child)
		}
	case string:
		if strings.HasPrefix(v, "https://www.googleapis.com/compute/") {
			s[at] = "URL"
		}
	}
}

// commonShapes narrows, for each kind of resource in a JSON value, what all its samples have.
func commonShapes(common map[string]shape, value any) {
	switch v := value.(type) {
	case []any:
		for _, child := range v {
			commonShapes(common, child)
		}
	case map[string]any:
		if kind, ok := v["kind"].(string); ok && v["name"] != nil {
			sample := shape{}
			sample.add("", v)
			if common[kind] == nil {
				common[kind] = sample
			}
			maps.DeleteFunc(common[kind], func(at, t string) bool { return sample[at] != t })
			return
		}
		commonShapes(common, slices.Collect(maps.Values(v)))
	}
}

// notCompared matches what the recorded requests asked for and ours do not, and what is not simulated.
var notCompared = regexp.MustCompile(`/(description|labels|iap|licenses|licenseCodes|guestOsFeatures|architecture|satisfiesPz.)\b`)

func TestRepliesHaveTheShapesOfRecordedOnes(t *testing.T) {
	files := must(filepath.Glob("../../../shared/recordings/*"))
	if len(files) == 0 {
		t.Skip("the recordings of Compute Engine, which are not part of this repository, are absent")
	}
	recorded := map[string]shape{}
	for _, file := range files {
		for _, object := range regexp.MustCompile(`(?ms)^\{$.*?^\}`).FindAll(must(os.ReadFile(file)), -1) {
			var value any
			if json.Unmarshal(object, &value) == nil {
				commonShapes(recorded, value)
			}
		}
	}

	r := newRig(t)
	r.addCluster()
	r.addPool("node-v1")
	r.do(r.create("a"))
	r.preemptAndAwait()
	full := template("full", "family/node")
	full.Properties.Disks[0].InitializeParams.DiskSizeGb, full.Properties.Disks[0].InitializeParams.DiskType = 20, "pd-standard"
	full.Properties.NetworkInterfaces[0].Subnetwork = "regions/us-central1/subnetworks/default"
	full.Properties.ServiceAccounts = []*compute.ServiceAccount{{Email: "default", Scopes: []string{compute.DevstorageReadOnlyScope}}}
	full.Properties.Tags = &compute.Tags{Items: []string{"node"}}
	r.do(r.InstanceTemplates.Insert(demo, full).Do())
	samples := []string{
		"global/instanceTemplates/full", "zones/us-central1-a/instanceGroupManagers/pool", urlOf("a"), "zones/us-central1-a/disks/a",
		"zones/us-central1-a/operations/" + must(r.ZoneOperations.List(demo, zoneA).Do()).Items[0].Name,
	}
	for _, each := range clusterResources[:10] {
		if each.name != "cp" {
			samples = append(samples, each.collection+"/"+each.name)
		}
	}
	var missing []string
	for _, at := range samples {
		var reply map[string]any
		r.Expect(r.raw(http.MethodGet, "projects/demo/"+at, "", &reply)).To(Succeed())
		ours, kind := shape{}, reply["kind"].(string)
		ours.add("", reply)
		r.Expect(recorded).To(HaveKey(kind))
		for at, want := range recorded[kind] {
			if ours[at] != want && !notCompared.MatchString(kind+at) {
				missing = append(missing, kind+at+" "+want)
			}
		}
	}
	slices.Sort(missing)
	r.Expect(strings.Join(missing, "\n")).To(BeEmpty())
}
