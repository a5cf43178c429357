package controllers

import (
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// lateCreateWindow is the longest that a resource is taken to stay unseen after Compute Engine accepted its creation.
const lateCreateWindow = 15 * time.Second

// createMayLand reports whether a resource that was asked for just before obj's deletion could still be unseen.
// It goes by the clock, because a manager that died took the operation's name with it. Ask before reading Compute.
func createMayLand(obj client.Object) bool {
	return time.Since(obj.GetDeletionTimestamp().Time) < lateCreateWindow
}
