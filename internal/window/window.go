// Package window says whether a pool's maintenance windows are open.
package window

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The manager's image has no zone files.

	"github.com/robfig/cron/v3"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

// maxOverlaps bounds the search for a closing time, as windows that overlap may never close.
const maxOverlaps = 1000

// leapYear is a start from which cron's five-year search meets every date.
var leapYear = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)

// Window is a valid maintenance window.
type Window struct {
	schedule cron.Schedule
	location *time.Location
	duration time.Duration
}

// FieldError says which field of a window is bad.
type FieldError struct {
	// Field is schedule, timeZone or duration.
	Field string
	Value string
	Err   error
}

func (e *FieldError) Error() string { return fmt.Sprintf("%s %q: %v", e.Field, e.Value, e.Err) }

func (e *FieldError) Unwrap() error { return e.Err }

// Parse checks a window. Its error is a *FieldError.
func Parse(w expv1.Window) (Window, error) {
	schedule, err := parseSchedule(strings.TrimSpace(w.Schedule))
	if err != nil {
		return Window{}, &FieldError{"schedule", w.Schedule, err}
	}
	location, err := time.LoadLocation(strings.TrimSpace(w.TimeZone))
	if err != nil || location == time.Local {
		return Window{}, &FieldError{"timeZone", w.TimeZone, errors.New("must be an IANA name such as Europe/Berlin")}
	}
	duration := w.Duration.Or(0)
	if duration <= 0 {
		return Window{}, &FieldError{"duration", string(w.Duration), errors.New("must be longer than zero, such as 2h")}
	}
	return Window{schedule, location, duration}, nil
}

func parseSchedule(text string) (cron.Schedule, error) {
	switch {
	case strings.HasPrefix(text, "TZ="), strings.HasPrefix(text, "CRON_TZ="):
		return nil, errors.New("must not name a time zone: set timeZone instead")
	case strings.HasPrefix(text, "@every"):
		return nil, errors.New("must name times of day, which @every does not")
	}
	schedule, err := cron.ParseStandard(text)
	if err != nil {
		return nil, fmt.Errorf("must be a five-field cron expression: %w", err)
	}
	if schedule.Next(leapYear).IsZero() {
		return nil, errors.New("names a date that never comes")
	}
	return schedule, nil
}

// openingAfter is zero when there is none within five years.
func (w Window) openingAfter(t time.Time) time.Time {
	return w.schedule.Next(t.In(w.location))
}

// Open reports whether any of the windows is open now. With no windows it is always open, and next is zero.
//
// Otherwise next is the next opening when closed, and the closing when open, in the time zone of its window.
// Windows that touch or overlap count as one; if they seem never to close, next is a time to ask again.
func Open(windows []expv1.Window, now time.Time) (open bool, next time.Time, err error) {
	if len(windows) == 0 {
		return true, time.Time{}, nil
	}
	parsed := make([]Window, len(windows))
	for i, w := range windows {
		if parsed[i], err = Parse(w); err != nil {
			return false, time.Time{}, fmt.Errorf("windows[%d].%w", i, err)
		}
	}
	if closes := closing(parsed, now); closes.After(now) {
		return true, closes, nil
	}
	for _, w := range parsed {
		if opens := w.openingAfter(now); !opens.IsZero() && (next.IsZero() || opens.Before(next)) {
			next = opens
		}
	}
	return false, next, nil
}

// closing returns the first moment from t on at which no window is open.
func closing(windows []Window, t time.Time) time.Time {
	for range maxOverlaps {
		before := t
		for _, w := range windows {
			if opens := w.openingAfter(t.Add(-w.duration)); !opens.IsZero() && !opens.After(t) {
				t = opens.Add(w.duration)
			}
		}
		if t.Equal(before) {
			break
		}
	}
	return t
}
