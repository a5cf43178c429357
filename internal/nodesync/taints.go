package nodesync

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

func taintID(taint corev1.Taint) string {
	return taint.Key + ":" + string(taint.Effect)
}

// reserved reports whether a taint is ours by its key alone, whatever the record says.
func reserved(key string) bool {
	return key == expv1.StartupTaint || key == expv1.StaleTaint
}

// desiredTaints returns the taints to keep on the Node, by ID.
func desiredTaints(want Desired) map[string]corev1.Taint {
	taints := map[string]corev1.Taint{}
	add := func(taint corev1.Taint) { taints[taintID(taint)] = taint }
	for _, taint := range want.Template.Taints {
		if !reserved(taint.Key) {
			add(corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	if want.Stale {
		add(corev1.Taint{Key: expv1.StaleTaint, Effect: corev1.TaintEffectPreferNoSchedule})
	}
	return taints
}

// mergeTaints returns actual with desired in place of the owned taints. Those that stay keep their order and timeAdded.
func mergeTaints(actual []corev1.Taint, owned []string, desired map[string]corev1.Taint) []corev1.Taint {
	var merged []corev1.Taint
	missing := maps.Clone(desired)
	for _, taint := range actual {
		id := taintID(taint)
		if wanted, ok := desired[id]; ok {
			taint.Value = wanted.Value
			delete(missing, id)
		} else if reserved(taint.Key) || slices.Contains(owned, id) {
			continue
		}
		merged = append(merged, *taint.DeepCopy())
	}
	for _, id := range slices.Sorted(maps.Keys(missing)) {
		merged = append(merged, missing[id])
	}
	return merged
}

func taintValues(taints []corev1.Taint) map[string]string {
	values := make(map[string]string, len(taints))
	for _, taint := range taints {
		values[taintID(taint)] = taint.Value
	}
	return values
}
