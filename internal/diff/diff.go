// Package diff describes and logs how an object differs from what is wanted.
package diff

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	// Absent stands for a map key that does not exist, as opposed to one with an empty value.
	Absent = "(absent)"

	redacted = "changed"

	// maxSummaryFields keeps a summary to one readable line.
	maxSummaryFields = 8
)

// Change is one field whose actual value is not the desired one.
type Change struct {
	Field   string `json:"field"`
	Actual  string `json:"actual"`
	Desired string `json:"desired"`
}

// Secret returns a change to a field whose values must not be shown.
func Secret(field string) Change {
	return Change{Field: field, Desired: redacted}
}

// String returns "field: actual -> desired", or "field: changed" for a secret.
func (c Change) String() string {
	if c == Secret(c.Field) {
		return c.Field + ": " + redacted
	}
	return c.Field + ": " + display(c.Actual) + " -> " + display(c.Desired)
}

// Value returns one change if actual and desired differ, and none otherwise.
func Value[T comparable](field string, actual, desired T) []Change {
	if actual == desired {
		return nil
	}
	return []Change{{Field: field, Actual: fmt.Sprint(actual), Desired: fmt.Sprint(desired)}}
}

// Sets is Value for lists in which order and repetition mean nothing.
func Sets(field string, actual, desired []string) []Change {
	join := func(items []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(items))), ",")
	}
	return Value(field, join(actual), join(desired))
}

// Maps returns a change named prefix.key for each key that is missing, extra or different, sorted by key.
func Maps(prefix string, actual, desired map[string]string) []Change {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(actual)), maps.Keys(desired))
	slices.Sort(keys)

	var changes []Change
	for _, key := range slices.Compact(keys) {
		have, had := actual[key]
		want, wanted := desired[key]
		switch {
		case !had:
			have = Absent
		case !wanted:
			want = Absent
		case have == want:
			continue
		}
		changes = append(changes, Change{Field: prefix + "." + key, Actual: have, Desired: want})
	}
	return changes
}

// Summary names the changed fields on one line, without their values.
func Summary(changes []Change) string {
	var fields []string
	for _, change := range changes[:min(len(changes), maxSummaryFields)] {
		fields = append(fields, change.Field)
	}
	summary := strings.Join(fields, ", ")
	if rest := len(changes) - len(fields); rest > 0 {
		summary += fmt.Sprintf(" and %d more", rest)
	}
	return summary
}

// display quotes a value that would otherwise be invisible or could garble a terminal.
func display(value string) string {
	if quoted := strconv.Quote(value); value == "" || quoted != `"`+value+`"` {
		return quoted
	}
	return value
}
