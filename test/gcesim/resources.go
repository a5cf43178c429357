package gcesim

import (
	"crypto/sha256"
	"encoding/base64"
	"math/rand/v2"
	"net/http"
	"path"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
)

// Compute writes its times in Pacific time.
var pacific = time.FixedZone("", -8*60*60)

func timestamp(t time.Time) string { return t.In(pacific).Format("2006-01-02T15:04:05.000-07:00") }

func now() string { return timestamp(time.Now()) }

func newID() uint64 { return rand.Uint64()>>1 | 1<<60 }

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return base64.URLEncoding.EncodeToString(sum[:8])
}

func labelFingerprint(labels map[string]string) string {
	if len(labels) == 0 {
		return "42WmSpB8rSM="
	}
	return digest(encode(labels, nil))
}

// identify fills in what the server adds to every new resource.
func identify[T any](resource *T, at string) {
	set(resource, "Kind", kindOf[T]())
	set(resource, "Id", newID())
	set(resource, "Name", path.Base(at))
	set(resource, "CreationTimestamp", now())
	set(resource, "SelfLink", link(at))
	switch scope := scopeOf(at); collectionOf(scope) {
	case "zones":
		set(resource, "Zone", link(scope))
	case "regions":
		set(resource, "Region", link(scope))
	}
}

// refreshFingerprints makes the fingerprints that a resource has follow its content.
func refreshFingerprints(resource any) {
	if labels := field(resource, "Labels"); labels.IsValid() {
		set(resource, "LabelFingerprint", labelFingerprint(labels.Interface().(map[string]string)))
	}
	set(resource, "Fingerprint", "")
	set(resource, "Fingerprint", digest(encode(resource, nil)))
}

// claim checks the name of a resource to insert and makes it the call's target.
func claim[T any](c *call, resource *T) error {
	c.name = text(resource, "Name")
	c.entry.Resource = c.name
	if err := checkName("resource.name", c.name); err != nil {
		return err
	}
	if c.exists(c.target()) {
		return alreadyExists(c.target())
	}
	identify(resource, c.target())
	return nil
}

// admission checks a new or changed resource and fills in its defaults. For an insert, old is nil.
type admission[T any] func(c *call, resource, old *T) error

func (admit admission[T]) insert(c *call, resource *T) (*change, error) {
	if err := claim(c, resource); err != nil {
		return nil, err
	}
	return admit.store(c, resource, nil)
}

func (admit admission[T]) store(c *call, resource, old *T) (*change, error) {
	if err := admit(c, resource, old); err != nil {
		return nil, err
	}
	refreshFingerprints(resource)
	return &change{resource: resource}, nil
}

func (admit admission[T]) replace(c *call, old, resource *T) (*change, error) {
	if err := succeed(old, resource); err != nil {
		return nil, err
	}
	return admit.store(c, resource, old)
}

func (admit admission[T]) patch(c *call, old, _ *T) (*change, error) {
	patched, err := mergePatch(old, c.body)
	if err != nil {
		return nil, err
	}
	return admit.replace(c, old, patched)
}

func mergePatch[T any](old *T, patch []byte) (*T, error) {
	merged, err := jsonpatch.MergePatch(encode(old, nil), patch)
	if err != nil {
		return nil, err
	}
	return decode[T](merged)
}

// succeed checks that resource may take the place of old, and gives it old's identity.
func succeed[T any](old, resource *T) error {
	if given := text(resource, "Fingerprint"); given != "" && given != text(old, "Fingerprint") {
		return conditionNotMet("Invalid fingerprint.")
	}
	if name := text(resource, "Name"); name != "" && name != text(old, "Name") {
		return invalid("resource.name", name, "The name cannot be changed.")
	}
	for _, name := range []string{"Kind", "Id", "Name", "CreationTimestamp", "SelfLink", "Zone", "Region"} {
		if kept := field(old, name); kept.IsValid() {
			set(resource, name, kept.Interface())
		}
	}
	return nil
}

func deleteUnused[T any](c *call, _ *T) (*change, error) {
	return &change{deletes: true}, c.checkUnused(c.target())
}

// basicRoutes are get, list, insert and delete for a resource that is only data.
func basicRoutes[T, L any](a api, admit admission[T]) []*route {
	return []*route{getRoute[T](a), listRoute[L](a), insertRoute(a, admit.insert), deleteRoute(a, deleteUnused[T])}
}

func patchRoute[T any](a api, admit admission[T]) *route {
	return writing(a.route("patch", http.MethodPatch, "/{name}"), onExisting(admit.patch))
}

func updateRoute[T any](a api, admit admission[T]) *route {
	return writing(a.route("update", http.MethodPut, "/{name}"), onExisting(admit.replace))
}

// editRoute is a POST whose body of type B sets some fields of a resource.
func editRoute[T, B any](a api, method string, edit func(c *call, resource *T, body *B) error) *route {
	return actionRoute(a, method, func(c *call, old *T, body *B) (*change, error) {
		resource := copyOf(old)
		if err := edit(c, resource, body); err != nil {
			return nil, err
		}
		refreshFingerprints(resource)
		return &change{resource: resource}, nil
	})
}

// setLabelsRoute replaces all labels of a T. B is the request type, which differs by scope.
func setLabelsRoute[T, B any](a api) *route {
	r := editRoute(a, "setLabels", func(_ *call, resource *T, body *B) error {
		if text(body, "LabelFingerprint") != text(resource, "LabelFingerprint") {
			return conditionNotMet("Labels fingerprint either invalid or resource labels have changed")
		}
		labels := field(body, "Labels").Interface().(map[string]string)
		set(resource, "Labels", labels)
		return checkLabels("labels", labels)
	})
	if a.scope == global {
		// These alone among the writes take no requestId.
		r.parameters = nil
	}
	return r
}
