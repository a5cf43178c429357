package v1beta1_test

import (
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

// documentedEffects returns what the table in docs/changes.md says of each field of a kind.
func documentedEffects(g Gomega, kind string) map[string]string {
	page, err := os.ReadFile("../../../docs/changes.md")
	g.Expect(err).NotTo(HaveOccurred())
	effects := map[string]string{}
	for line := range strings.Lines(string(page)) {
		if cells := strings.Split(line, " | "); cells[0] == "| "+kind {
			for field := range strings.SplitSeq(strings.ReplaceAll(cells[1], "`", ""), ", ") {
				g.Expect(effects).NotTo(HaveKey(field), "a field has one row")
				effects[field] = cells[2]
			}
		}
	}
	return effects
}

// fieldPaths lists the fields of a struct. Those named in split are listed by their own fields instead.
func fieldPaths(spec reflect.Type, split ...string) (paths []string) {
	for field := range spec.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "":
			paths = append(paths, fieldPaths(field.Type)...)
		case slices.Contains(split, name):
			for _, inner := range fieldPaths(field.Type) {
				paths = append(paths, name+"."+inner)
			}
		default:
			paths = append(paths, name)
		}
	}
	return paths
}

func TestTheManualGivesTheEffectOfChangingEachField(t *testing.T) {
	g := NewWithT(t)
	pool := documentedEffects(g, "GCPMachinePool")
	g.Expect(slices.Collect(maps.Keys(pool))).To(ConsistOf(fieldPaths(reflect.TypeFor[expv1.GCPMachinePoolSpec]())))
	g.Expect(slices.Collect(maps.Keys(documentedEffects(g, "GCPCluster")))).To(ConsistOf(fieldPaths(reflect.TypeFor[infrav1.GCPClusterSpec](), "network")))

	// The model's tests show that each field of a VM makes it stale, and no other field is part of the model.
	vmFields := fieldPaths(reflect.TypeFor[infrav1.VMSpec]())
	for field, effect := range pool {
		if slices.Contains(vmFields, field) {
			g.Expect(effect).To(BeElementOf("Replaces", "Refused"), field)
		} else {
			g.Expect(effect).To(BeElementOf("In place", "Refused", "None"), field)
		}
	}
}
