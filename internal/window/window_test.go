package window

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

func in(zone, schedule string, duration expv1.Duration) expv1.Window {
	return expv1.Window{Schedule: schedule, Duration: duration, TimeZone: zone}
}

func TestParseNamesTheBadField(t *testing.T) {
	for name, tc := range map[string]struct {
		window expv1.Window
		field  string
	}{
		"empty schedule":       {in("", "", "1h"), "schedule"},
		"six fields":           {in("", "0 0 2 * * *", "1h"), "schedule"},
		"hour out of range":    {in("", "0 24 * * *", "1h"), "schedule"},
		"TZ prefix":            {in("", "TZ=UTC 0 2 * * *", "1h"), "schedule"},
		"CRON_TZ prefix alone": {in("", " CRON_TZ=UTC", "1h"), "schedule"},
		"an interval":          {in("", "@every 1h", "1h"), "schedule"},
		"30 February":          {in("", "0 2 30 2 *", "1h"), "schedule"},
		"unknown zone":         {in("Europe/Atlantis", "0 2 * * *", "1h"), "timeZone"},
		"the manager's zone":   {in("Local", "0 2 * * *", "1h"), "timeZone"},
		"no duration":          {in("", "0 2 * * *", ""), "duration"},
		"zero duration":        {in("", "0 2 * * *", "0s"), "duration"},
		"duration in days":     {in("", "0 2 * * *", "1d"), "duration"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			_, err := Parse(tc.window)
			var bad *FieldError
			g.Expect(errors.As(err, &bad)).To(BeTrue())
			g.Expect(bad.Field).To(Equal(tc.field))

			open, _, err := Open([]expv1.Window{in("", "* * * * *", "1h"), tc.window}, leapYear)
			g.Expect(err).To(MatchError(HavePrefix("windows[1]." + tc.field)))
			g.Expect(open).To(BeFalse())
		})
	}
}

func TestOpen(t *testing.T) {
	type windows = []expv1.Window
	berlin := func(schedule string) windows { return windows{in("Europe/Berlin", schedule, "2h")} }
	monWedFri := berlin("0 2 * * 1,3,5")
	for name, tc := range map[string]struct {
		windows windows
		now     string
		open    bool
		next    string
	}{
		"Tuesday waits for Wednesday":      {monWedFri, "2026-01-06T12:00:00Z", false, "2026-01-07T02:00:00+01:00"},
		"a moment before the opening":      {monWedFri, "2026-01-07T00:59:59.5Z", false, "2026-01-07T02:00:00+01:00"},
		"open at the opening":              {monWedFri, "2026-01-07T01:00:00Z", true, "2026-01-07T04:00:00+01:00"},
		"closed at the closing":            {monWedFri, "2026-01-07T03:00:00Z", false, "2026-01-09T02:00:00+01:00"},
		"summer time keeps the local hour": {monWedFri, "2026-03-28T12:00:00Z", false, "2026-03-30T02:00:00+02:00"},
		"a skipped hour opens nothing":     {berlin("30 2 * * *"), "2026-03-29T00:00:00Z", false, "2026-03-30T02:30:00+02:00"},
		"duration is elapsed time":         {berlin("0 1 * * *"), "2026-03-29T00:30:00Z", true, "2026-03-29T04:00:00+02:00"},
		"a repeated hour opens twice":      {berlin("0 2 * * *"), "2026-10-25T00:30:00Z", true, "2026-10-25T04:00:00+01:00"},
		"UTC by default, past midnight":    {windows{in("", " 0 23 * * *\r\n", "2h")}, "2026-01-07T09:30:00+09:00", true, "2026-01-07T01:00:00Z"},
		"a descriptor":                     {windows{in("", "@daily", "1h")}, "2026-01-07T12:00:00Z", false, "2026-01-08T00:00:00Z"},
		"leap day":                         {windows{in("", "0 0 29 2 *", "1h")}, "2026-01-07T12:00:00Z", false, "2028-02-29T00:00:00Z"},
		"the earliest of several":          {windows{in("", "0 9 * * *", "1h"), in("", "0 5 * * *", "1h")}, "2026-01-07T00:00:00Z", false, "2026-01-07T05:00:00Z"},
		"windows that touch are one":       {windows{in("", "0 6 * * *", "1h"), in("", "0 5 * * *", "1h")}, "2026-01-07T05:30:00Z", true, "2026-01-07T07:00:00Z"},
		"endless overlap ends the search":  {windows{in("", "0 * * * *", "1h")}, "2026-01-01T00:00:00Z", true, "2026-02-11T16:00:00Z"},
		"no windows":                       {nil, "2026-01-07T00:00:00Z", true, "0001-01-01T00:00:00Z"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			now, err := time.Parse(time.RFC3339, tc.now)
			g.Expect(err).NotTo(HaveOccurred())
			open, next, err := Open(tc.windows, now)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(open).To(Equal(tc.open))
			g.Expect(next.Format(time.RFC3339)).To(Equal(tc.next))
		})
	}
}
