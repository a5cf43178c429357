package controllers

import (
	"cmp"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// defaultLateCreateWindow is the longest that a resource is taken to stay unseen after Compute Engine accepted its creation.
const defaultLateCreateWindow = 15 * time.Second

// lateCreates times the wait for a creation whose operation is unknown, as after a lost reply or a manager's death.
// The wait starts with this process's first pass over the deletion, because a slower pass may write after the deletion itself.
type lateCreates struct {
	// window replaces the default when set.
	window    time.Duration
	deletions sync.Map // client.ObjectKey -> seenDeletion
}

type seenDeletion struct {
	object types.UID
	at     time.Time
}

// mayLand reports whether a resource of the deleted obj could still be unseen. Ask before reading Compute.
func (l *lateCreates) mayLand(obj client.Object) bool {
	key := client.ObjectKeyFromObject(obj)
	stored, _ := l.deletions.Load(key)
	seen, _ := stored.(seenDeletion)
	if seen.object != obj.GetUID() {
		seen = seenDeletion{object: obj.GetUID(), at: time.Now()}
		l.deletions.Store(key, seen)
	}
	return time.Since(seen.at) < cmp.Or(l.window, defaultLateCreateWindow)
}

func (l *lateCreates) forget(key client.ObjectKey) { l.deletions.Delete(key) }
