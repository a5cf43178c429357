package revision

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/capg-pools/capg-pools/cloud/model"
)

const (
	// IDLength is the number of hexadecimal digits in a revision's ID.
	IDLength = 6
	// maxRevisions bounds the history even when more than this many still have VMs.
	maxRevisions = 40
)

// Latest returns the revision that the spec last described, or nil before the first.
func (l *Ledger) Latest() *Revision {
	if len(l.Revisions) == 0 {
		return nil
	}
	return l.Revisions[len(l.Revisions)-1]
}

// Numbered returns the revision with that number, or nil.
func (l *Ledger) Numbered(number int64) *Revision {
	return l.newest(func(r *Revision) bool { return r.Number == number })
}

// WithID returns the revision with that ID, or nil.
func (l *Ledger) WithID(id string) *Revision {
	return l.newest(func(r *Revision) bool { return r.ID == id })
}

func (l *Ledger) newest(match func(*Revision) bool) *Revision {
	for _, r := range slices.Backward(l.Revisions) {
		if match(r) {
			return r
		}
	}
	return nil
}

// Adopt makes record the latest revision, and reports whether another was the latest before.
// A model that the history holds keeps its number.
func (l *Ledger) Adopt(record model.Record, source Source, compareBootstrapData bool, now time.Time) bool {
	previous := l.Latest()
	r := l.newest(func(r *Revision) bool { return len(model.Diff(r.Record, record, compareBootstrapData)) == 0 })
	if r == nil {
		l.LastNumber++
		r = &Revision{Number: l.LastNumber, ID: digest(record.Hash())[:IDLength]}
		for l.WithID(r.ID) != nil {
			r.ID = digest(r.ID)[:IDLength]
		}
	}
	r.Record, r.Source = record, source
	if r == previous {
		return false
	}

	r.Time, r.Changes, r.Failure, r.Outcome = metav1.NewTime(now), nil, "", Progressing
	if r.Number == l.LastGood {
		r.Outcome = Good
	}
	if previous != nil {
		r.Changes = model.Diff(previous.Record, record, compareBootstrapData)
		if previous.OnTrial() {
			previous.Outcome = Superseded
		}
	}
	l.Revisions = append(slices.DeleteFunc(l.Revisions, func(other *Revision) bool { return other == r }), r)
	l.Trial.Since, l.Trial.Suspended = r.Time, false
	// The new spec may have settled the matter. If it has not, the same evidence will show it again.
	l.ContestedLabels = nil
	return true
}

// OnTrial reports whether the revision may still fail.
func (r *Revision) OnTrial() bool { return r.Outcome == Progressing || r.Outcome == Proven }

// Restart returns the restart token for the model: the annotation's value, or the last one if it has been removed.
func (l *Ledger) Restart(annotation string) string {
	if latest := l.Latest(); latest != nil {
		return cmp.Or(annotation, latest.Source.Restart)
	}
	return annotation
}

// Reconsider tries a failed revision again if the user asks for it or has changed the checks that it failed.
// It reports whether it did.
func (l *Ledger) Reconsider(retry, rules string, now time.Time) bool {
	retry, rules = cmp.Or(retry, l.Trial.Retry), digest(rules)[:16]
	if retry == l.Trial.Retry && rules == l.Trial.Rules {
		return false
	}
	l.Trial.Retry, l.Trial.Rules, l.Trial.Since = retry, rules, metav1.NewTime(now)
	latest := l.Latest()
	if latest == nil || latest.Outcome != Failed {
		return false
	}
	latest.Outcome, latest.Failure = Progressing, ""
	return true
}

// Suspend stops or restarts the clock of the revision on trial.
func (l *Ledger) Suspend(suspended bool, now time.Time) {
	if l.Trial.Suspended && !suspended {
		l.Trial.Since = metav1.NewTime(now)
	}
	l.Trial.Suspended = suspended
}

// Pinned returns the image that key last resolved to.
func (l *Ledger) Pinned(key PinKey) (model.Image, bool) {
	for _, pin := range l.Pins {
		if pin.PinKey == key {
			return pin.Image, true
		}
	}
	return model.Image{}, false
}

// Pin records what key resolves to.
func (l *Ledger) Pin(key PinKey, image model.Image) {
	if pinned, _ := l.Pinned(key); pinned != image {
		l.Pins = append(slices.DeleteFunc(l.Pins, func(pin Pin) bool { return pin.PinKey == key }), Pin{key, image})
	}
}

// Trim drops all but the limit newest earlier revisions. It spares the last good one, and those in use.
func (l *Ledger) Trim(limit int, inUse func(*Revision) bool) {
	for i := len(l.Revisions) - 2 - limit; i >= 0; i-- {
		r := l.Revisions[i]
		if r.Number != l.LastGood && (!inUse(r) || len(l.Revisions) > maxRevisions) {
			l.Revisions = slices.Delete(l.Revisions, i, i+1)
		}
	}
	l.Pins = slices.DeleteFunc(l.Pins, func(pin Pin) bool {
		return l.newest(func(r *Revision) bool {
			return r.Record.Image.ID == pin.Image.ID && r.Source.Version == pin.Version && r.Source.Restart == pin.Restart
		}) == nil
	})
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
