package diff

import (
	"context"
	"slices"
	"sync"

	"github.com/go-logr/logr"
)

// Log writes the names of the changed fields at the default level, and their values at level 4.
// It writes nothing when there are no changes.
func Log(ctx context.Context, resource string, changes []Change) {
	if len(changes) == 0 {
		return
	}
	log := logr.FromContextOrDiscard(ctx).WithValues("resource", resource)
	log.Info("Updating resource", "fields", Summary(changes))
	log.V(4).Info("Resource differs", "diff", changes)
}

// Once logs a difference when it first appears, and not again on the passes that retry or await its update.
// The zero value is ready, and it is safe for concurrent use.
type Once struct {
	logged sync.Map // resource -> []Change
}

// Log is like the function Log, but is silent if the previous call for resource had the same changes.
// Call it with no changes when the resource is in step or gone: that frees the entry,
// and lets the same difference be logged if it comes back.
func (o *Once) Log(ctx context.Context, resource string, changes []Change) {
	if len(changes) == 0 {
		o.logged.Delete(resource)
		return
	}
	previous, _ := o.logged.Swap(resource, slices.Clone(changes))
	if logged, _ := previous.([]Change); !slices.Equal(logged, changes) {
		Log(ctx, resource, changes)
	}
}
