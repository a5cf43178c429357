package scope

import (
	"slices"

	"github.com/capg-pools/capg-pools/cloud/model"
	"github.com/capg-pools/capg-pools/internal/revision"
)

// DriftedLabels returns the keys in which the VM's labels differ from the target revision's.
func (m *MachinePoolMachineScope) DriftedLabels() []string {
	var keys []string
	changes, _ := m.Drift(m.Pool.Target())
	for _, change := range changes {
		if key, ok := model.LabelKey(change); ok {
			keys = append(keys, key)
		}
	}
	return keys
}

// OutsideLabels returns those of DriftedLabels that no change of the spec explains.
func (m *MachinePoolMachineScope) OutsideLabels() []string {
	keys := m.DriftedLabels()
	if len(keys) == 0 || m.Instance.Stamp.Hash == m.Pool.hash(m.Pool.Target()) {
		return keys
	}
	return slices.DeleteFunc(keys, func(key string) bool { return !m.neverInSpec(key) })
}

func (m *MachinePoolMachineScope) neverInSpec(key string) bool {
	return !slices.Contains(m.Instance.Stamp.LabelKeys, key) &&
		!slices.ContainsFunc(m.Pool.Ledger.Revisions, func(r *revision.Revision) bool {
			_, named := r.Record.Labels[key]
			return named
		})
}

// ContestedLabels returns the keys that another tool evidently keeps changing, sorted. Replacing or relabelling
// VMs for them would never end. A key stays contested for as long as any VM may still differ in it.
func (s *MachinePoolScope) ContestedLabels() []string {
	var contested []string
	strangers, drifted := map[string]int{}, map[string]bool{}
	examined, allExamined := 0, true
	for _, m := range s.Machines {
		if m.Leaving() {
			continue
		}
		if changes, complete := m.Drift(s.Target()); !complete && len(changes) == 0 {
			allExamined = false
			continue
		}
		examined++
		for _, key := range m.DriftedLabels() {
			drifted[key] = true
		}
		for _, key := range m.OutsideLabels() {
			if m.neverInSpec(key) {
				strangers[key]++
			}
			if slices.Contains(m.Object.Spec.InheritedDrift, key) {
				contested = append(contested, key)
			}
		}
	}
	for key, count := range strangers {
		if count > 1 && 2*count > examined {
			contested = append(contested, key)
		}
	}
	for _, key := range s.Ledger.ContestedLabels {
		if drifted[key] || !allExamined {
			contested = append(contested, key)
		}
	}
	slices.Sort(contested)
	return slices.Compact(contested)
}
