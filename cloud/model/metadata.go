package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"cloud.google.com/go/compute/apiv1/computepb"
)

// BootstrapKey is the VM metadata key that holds the bootstrap data.
const BootstrapKey = "user-data"

// Compute's limits on metadata, in bytes.
const (
	maxMetadataValue = 256 << 10
	maxMetadataTotal = 512 << 10
)

// TemplateHash identifies the content of a template's properties, in hexadecimal. It reads only the
// metadata, whose stamp stands for the rest, so the defaults that Compute adds do not affect it.
func TemplateHash(properties *computepb.InstanceProperties) string {
	var items []string
	for _, item := range properties.GetMetadata().GetItems() {
		items = append(items, digest(item.GetKey(), item.GetValue()))
	}
	return digest(sortedSet(items)...)
}

func (m *Model) metadata(bootstrapData []byte, extra map[string]string) (*computepb.Metadata, error) {
	switch {
	case len(bootstrapData) > maxMetadataValue:
		return nil, fmt.Errorf("the bootstrap data has %d bytes, over Compute's limit of %d", len(bootstrapData), maxMetadataValue)
	case !utf8.Valid(bootstrapData):
		return nil, errors.New("the bootstrap data is not UTF-8 text, which VM metadata must be")
	}
	record := m.Record()
	record.BootstrapDigest = BootstrapDigest(bootstrapData)
	stamp, err := json.Marshal(record.Stamp())
	if err != nil {
		return nil, fmt.Errorf("encoding the stamp: %w", err)
	}

	values := map[string]string{}
	maps.Copy(values, extra)
	for _, item := range m.in.VM.AdditionalMetadata {
		values[item.Key] = item.Value
	}
	values[BootstrapKey] = string(bootstrapData)
	values[StampKey] = string(stamp)

	metadata, total := &computepb.Metadata{}, 0
	for _, key := range slices.Sorted(maps.Keys(values)) {
		metadata.Items = append(metadata.Items, &computepb.Items{Key: new(key), Value: new(values[key])})
		total += len(key) + len(values[key])
	}
	if total >= maxMetadataTotal {
		return nil, fmt.Errorf("the bootstrap data and additionalMetadata come to %d bytes of VM metadata, and Compute takes under %d", total, maxMetadataTotal)
	}
	return metadata, nil
}

func findItem(metadata *computepb.Metadata, key string) *computepb.Items {
	for _, item := range metadata.GetItems() {
		if item.GetKey() == key {
			return item
		}
	}
	return nil
}
