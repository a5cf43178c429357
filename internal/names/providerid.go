package names

import (
	"fmt"
	"regexp"
)

var providerIDPattern = regexp.MustCompile(`^gce://([-a-z0-9.:]+)/([-a-z0-9]+)/([-a-z0-9]+)$`)

// ProviderID locates a VM.
type ProviderID struct{ Project, Zone, Name string }

// String returns the ID as the cloud provider writes it on a Node.
func (id ProviderID) String() string {
	return "gce://" + id.Project + "/" + id.Zone + "/" + id.Name
}

// ParseProviderID parses gce://<project>/<zone>/<name>.
func ParseProviderID(s string) (ProviderID, error) {
	m := providerIDPattern.FindStringSubmatch(s)
	if m == nil {
		return ProviderID{}, fmt.Errorf("provider ID %q does not have the form gce://<project>/<zone>/<name>", s)
	}
	return ProviderID{Project: m[1], Zone: m[2], Name: m[3]}, nil
}
