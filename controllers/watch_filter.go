package controllers

import (
	"sigs.k8s.io/cluster-api/util/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// filteredOut reports whether obj is another manager's. Filtering events would not be enough,
// as an event of one object leads to others that may be labelled differently.
func filteredOut(obj client.Object, watchFilter string) bool {
	return watchFilter != "" && !labels.HasWatchLabel(obj, watchFilter)
}
