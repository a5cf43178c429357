package preview

import (
	"fmt"
	"slices"
	"strings"
)

// String returns the result as lines for people.
func (r Result) String() string {
	var lines sentences
	verdict := "changes"
	switch {
	case r.New:
		verdict = "new pool"
	case !r.Changed():
		verdict = "no change"
	case r.FromRevision != r.ToRevision && r.FromRevision > 0:
		verdict = fmt.Sprintf("revision %d -> %d", r.FromRevision, r.ToRevision)
	}
	lines.addIf(true, "GCPMachinePool %s/%s: %s", r.Namespace, r.Name, verdict)
	for _, change := range slices.Concat(r.Changes, r.Settings) {
		lines.addIf(true, "  %s", change)
	}

	counts := r.VMs
	if busy := counts.Replaced+counts.InPlace+counts.Added+counts.Removed > 0; busy || r.Changed() {
		lines.addIf(true, "")
		lines.addIf(!r.Changed(), "  Already due:")
		lines.addIf(counts.Now > 0, "  Replaced:          %d of %s", counts.Replaced, vms(counts.Now))
		lines.addIf(counts.Now > 0, "  Changed in place:  %d", counts.InPlace)
		lines.addIf(counts.Added > 0, "  Added:             %d", counts.Added)
		lines.addIf(counts.Removed > 0, "  Removed:           %d", counts.Removed)
		lines.addIf(true, "  Peak VMs:          %d", counts.Peak)
		lines.addIf(counts.Now > 0, "  Fewest available:  %d", counts.LowestAvailable)
	}
	lines.addIf(len(r.Notes) > 0, "\n  %s", strings.Join(r.Notes, "\n  "))
	lines.addIf(len(r.Unknowns) > 0, "\n  Not known in advance:\n  - %s", strings.Join(r.Unknowns, "\n  - "))
	return strings.Join(lines, "\n") + "\n"
}
