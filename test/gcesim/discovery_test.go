package gcesim

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
)

// document is the part of Compute's discovery document that says what may travel.
type document struct {
	Parameters map[string]schema
	Schemas    map[string]schema
	Resources  map[string]struct{ Methods map[string]method }
}

type method struct {
	Path, HTTPMethod  string
	Parameters        map[string]schema
	Request, Response schema
}

type schema struct {
	Ref                         string `json:"$ref"`
	Type, Location, Default     string
	Enum                        []string
	Properties                  map[string]schema
	Items, AdditionalProperties *schema
}

var discovery = sync.OnceValues(func() (*document, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "google.golang.org/api").Output()
	if err != nil {
		return nil, fmt.Errorf("finding google.golang.org/api: %w", err)
	}
	content, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "compute", "v1", "compute-api.json"))
	if err != nil {
		return nil, err
	}
	d := &document{}
	return d, json.Unmarshal(content, d)
})

func (d *document) method(id string) (method, bool) {
	parts := strings.Split(id, ".")
	m, ok := d.Resources[parts[1]].Methods[parts[2]]
	return m, ok
}

// violations lists where a JSON value departs from a schema.
func (d *document) violations(at string, value any, s schema) []string {
	if s.Ref != "" {
		s = d.Schemas[s.Ref]
	}
	var found []string
	fits := true
	switch v := value.(type) {
	case map[string]any:
		fits = s.Type == "object"
		for name, child := range v {
			if property, ok := s.Properties[name]; ok {
				found = append(found, d.violations(at+"."+name, child, property)...)
			} else if s.AdditionalProperties != nil {
				found = append(found, d.violations(at+"."+name, child, *s.AdditionalProperties)...)
			} else {
				found = append(found, at+"."+name+" is unknown")
			}
		}
	case []any:
		if fits = s.Type == "array"; fits {
			for _, child := range v {
				found = append(found, d.violations(at+"[]", child, *s.Items)...)
			}
		}
	case string:
		fits = s.Type == "string" && (s.Enum == nil || slices.Contains(s.Enum, v))
		if strings.HasSuffix(at, ".kind") && s.Default != "" {
			fits = v == s.Default
		}
	case float64:
		fits = s.Type == "integer" || s.Type == "number"
	case bool:
		fits = s.Type == "boolean"
	}
	if !fits {
		found = append(found, fmt.Sprintf("%s cannot be %v", at, value))
	}
	return found
}

func TestRoutesAreInTheDiscoveryDocument(t *testing.T) {
	g := NewWithT(t)
	d, err := discovery()
	g.Expect(err).NotTo(HaveOccurred())
	placeholder := regexp.MustCompile(`\{[^}]*\}`)
	for _, r := range routes() {
		m, ok := d.method(r.id)
		g.Expect(ok).To(BeTrue(), r.id)
		g.Expect(r.verb).To(Equal(m.HTTPMethod), r.id)
		g.Expect(placeholder.ReplaceAllString(r.pattern, "{}")).To(Equal(placeholder.ReplaceAllString(m.Path, "{}")), r.id)
		g.Expect(r.response.Name()).To(Equal(m.Response.Ref), r.id)
		request := ""
		if r.request != nil {
			request = r.request.Name()
		}
		g.Expect(request).To(Equal(m.Request.Ref), r.id)
		for _, parameter := range r.parameters {
			g.Expect(m.Parameters[parameter].Location).To(Equal("query"), "%s takes no %s", r.id, parameter)
		}
	}
}

func TestViolationsAreFound(t *testing.T) {
	g := NewWithT(t)
	d, err := discovery()
	g.Expect(err).NotTo(HaveOccurred())
	wrong := map[string]any{"id": 1.0, "status": "ASLEEP", "colour": "red", "kind": "compute#disk", "name": "fine"}
	g.Expect(d.violations("", wrong, schema{Ref: "Instance"})).To(HaveLen(4))
}
