package gcesim

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	compute "google.golang.org/api/compute/v1"
)

const (
	maxLabels             = 64
	maxTags               = 64
	maxMetadataValueBytes = 256 << 10
	maxMetadataBytes      = 512 << 10
)

var (
	namePattern        = regexp.MustCompile(`^[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?$`)
	labelKeyPattern    = regexp.MustCompile(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}$`)
	labelValuePattern  = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{N}_-]{0,63}$`)
	metadataKeyPattern = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,127}$`)
)

func checkName(field, name string) error {
	if !namePattern.MatchString(name) {
		return invalid(field, name, "Must be a match of regex '(?:[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?)'")
	}
	return nil
}

// checkEnum accepts an unset value or one of those allowed.
func checkEnum(field, value string, allowed ...string) error {
	if value != "" && !slices.Contains(allowed, value) {
		return invalid(field, value, "Must be one of "+strings.Join(allowed, ", ")+".")
	}
	return nil
}

func checkLabels(field string, labels map[string]string) error {
	if len(labels) > maxLabels {
		return invalid(field, len(labels), "A resource can have at most 64 labels.")
	}
	for key, value := range labels {
		if !labelKeyPattern.MatchString(key) {
			return invalid(field, "", fmt.Sprintf("Label key '%s' violates format constraints.", key))
		}
		if !labelValuePattern.MatchString(value) {
			return invalid(field, "", fmt.Sprintf("Label value '%s' violates format constraints.", value))
		}
	}
	return nil
}

// admitTags returns checked tags as they read back.
func admitTags(field string, given *compute.Tags) (*compute.Tags, error) {
	tags := copyOf(given)
	if len(tags.Items) > maxTags {
		return nil, invalid(field, len(tags.Items), "An instance can have at most 64 tags.")
	}
	for _, tag := range tags.Items {
		if err := checkName(field, tag); err != nil {
			return nil, err
		}
	}
	tags.Items = slices.Compact(slices.Sorted(slices.Values(tags.Items)))
	tags.Fingerprint = digest(encode(tags.Items, nil))
	return tags, nil
}

// admitMetadata returns checked metadata as it reads back.
func admitMetadata(field string, given *compute.Metadata) (*compute.Metadata, error) {
	metadata := copyOf(given)
	seen, total := map[string]bool{}, 0
	var content []byte
	for i, entry := range metadata.Items {
		value := *copyOf(entry.Value)
		switch at := fmt.Sprintf("%s.items[%d]", field, i); {
		case !metadataKeyPattern.MatchString(entry.Key):
			return nil, invalid(at+".key", entry.Key, "Must be a match of regex '[a-zA-Z0-9-_]{1,128}'")
		case seen[entry.Key]:
			return nil, invalid(at+".key", entry.Key, "Metadata has duplicate keys.")
		case len(value) > maxMetadataValueBytes:
			return nil, tooLarge(at+".value", maxMetadataValueBytes, len(value))
		}
		seen[entry.Key] = true
		total += len(entry.Key) + len(value)
		content = fmt.Appendf(content, "%s=%s\x00", entry.Key, value)
	}
	if total >= maxMetadataBytes {
		return nil, tooLarge(field, maxMetadataBytes, total)
	}
	metadata.Kind, metadata.Fingerprint = kindOf[compute.Metadata](), digest(content)
	return metadata, nil
}

func tooLarge(field string, limit, size int) error {
	return failure(http.StatusRequestEntityTooLarge, "fieldSizeTooLarge",
		"Value for field '%s' is too large: maximum size %d character(s); actual size %d.", field, limit, size)
}

// admitScheduling returns a checked scheduling policy with its defaults.
func admitScheduling(given *compute.Scheduling) (*compute.Scheduling, error) {
	s := copyOf(given)
	for _, err := range []error{
		checkEnum("scheduling.onHostMaintenance", s.OnHostMaintenance, "MIGRATE", "TERMINATE"),
		checkEnum("scheduling.provisioningModel", s.ProvisioningModel, "STANDARD", "SPOT"),
		checkEnum("scheduling.instanceTerminationAction", s.InstanceTerminationAction, "STOP", "DELETE"),
	} {
		if err != nil {
			return nil, err
		}
	}
	s.Preemptible = s.Preemptible || s.ProvisioningModel == "SPOT"
	if s.Preemptible && (s.OnHostMaintenance == "MIGRATE" || *copyOf(s.AutomaticRestart)) {
		return nil, invalid("scheduling.preemptible", true,
			"Scheduling must have preemptible be false when AutomaticRestart is true or OnHostMaintenance is MIGRATE.")
	}
	if s.AutomaticRestart == nil {
		s.AutomaticRestart = new(!s.Preemptible)
	}
	if s.Preemptible {
		s.OnHostMaintenance = "TERMINATE"
	}
	fallback(&s.OnHostMaintenance, "MIGRATE")
	fallback(&s.ProvisioningModel, "STANDARD")
	s.ForceSendFields = alsoSend(s.ForceSendFields, "Preemptible")
	return s, nil
}

// fallback sets a server default.
func fallback[T comparable](field *T, value T) {
	var unset T
	if *field == unset {
		*field = value
	}
}
