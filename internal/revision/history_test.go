package revision_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capg-pools/capg-pools/cloud/model"
	"github.com/capg-pools/capg-pools/internal/diff"
	"github.com/capg-pools/capg-pools/internal/revision"
)

var now = time.Date(2026, 3, 3, 12, 0, 0, 0, time.UTC)

func image(n int) model.Image {
	return model.Image{Path: fmt.Sprint("projects/demo/global/images/node-v", n), ID: fmt.Sprint(100 + n)}
}

func adopt(l *revision.Ledger, n int) bool {
	l.Pin(revision.PinKey{Ref: image(n).Path}, image(n))
	return l.Adopt(model.Record{Image: image(n)}, revision.Source{}, false, now)
}

func numbers(l *revision.Ledger) (all []int64) {
	for _, r := range l.Revisions {
		all = append(all, r.Number)
	}
	return all
}

func TestARevertReturnsToTheEarlierRevision(t *testing.T) {
	g, l := NewWithT(t), &revision.Ledger{}
	g.Expect(adopt(l, 1)).To(BeTrue())
	l.Latest().Outcome, l.LastGood = revision.Good, 1
	g.Expect(adopt(l, 1)).To(BeFalse())

	g.Expect(adopt(l, 2)).To(BeTrue())
	g.Expect(l.Latest().Outcome).To(Equal(revision.Progressing))
	g.Expect(l.Latest().Changes).To(Equal([]diff.Change{{Field: "image", Actual: "node-v1", Desired: "node-v2"}}))

	g.Expect(adopt(l, 1)).To(BeTrue())
	g.Expect(numbers(l)).To(Equal([]int64{2, 1}))
	g.Expect(l.Latest().Outcome).To(Equal(revision.Good), "the last good revision needs no new trial")
	g.Expect(l.Numbered(2).Outcome).To(Equal(revision.Superseded))
}

func TestAFailedRevisionIsTriedAgainOnlyOnRequest(t *testing.T) {
	for name, tc := range map[string]struct {
		retry, rules string
		want         revision.Outcome
	}{
		"nothing changed":    {"first", "soak 10m", revision.Failed},
		"annotation removed": {"", "soak 10m", revision.Failed},
		"retry requested":    {"second", "soak 10m", revision.Progressing},
		"checks changed":     {"first", "soak 5m", revision.Progressing},
	} {
		t.Run(name, func(t *testing.T) {
			g, l := NewWithT(t), &revision.Ledger{}
			adopt(l, 1)
			l.Reconsider("first", "soak 10m", now)
			l.Latest().Outcome = revision.Failed

			adopt(l, 1)
			g.Expect(l.Reconsider(tc.retry, tc.rules, now)).To(Equal(tc.want != revision.Failed))
			g.Expect(l.Latest().Outcome).To(Equal(tc.want))
		})
	}
}

func TestRemovingTheRestartAnnotationRestartsNothing(t *testing.T) {
	g, l := NewWithT(t), &revision.Ledger{}
	l.Adopt(model.Record{}, revision.Source{Restart: "monday"}, false, now)
	g.Expect(l.Restart("")).To(Equal("monday"))
	g.Expect(l.Restart("friday")).To(Equal("friday"))
}

func TestAHoldRestartsTheClockWhenItEnds(t *testing.T) {
	g, l := NewWithT(t), &revision.Ledger{}
	adopt(l, 1)
	l.Suspend(false, now.Add(time.Minute))
	g.Expect(l.Trial.Since.Time).To(Equal(now))

	l.Suspend(true, now.Add(2*time.Minute))
	l.Suspend(false, now.Add(time.Hour))
	g.Expect(l.Trial.Since.Time).To(Equal(now.Add(time.Hour)))
}

func TestRandomHistoriesStayBoundedAndKeepWhatIsNeeded(t *testing.T) {
	for seed := range uint64(200) {
		g, l, random := NewWithT(t), &revision.Ledger{}, rand.New(rand.NewPCG(seed, 0))
		limit, inUse := random.IntN(4), int64(0)
		imageOf := map[int64]model.Image{}
		for range 50 {
			n := random.IntN(12)
			adopt(l, n)
			latest := l.Latest()
			if earlier, given := imageOf[latest.Number]; given {
				g.Expect(image(n)).To(Equal(earlier), "seed %d: a number was given twice", seed)
			}
			imageOf[latest.Number] = image(n)
			switch random.IntN(6) {
			case 0:
				latest.Outcome, l.LastGood = revision.Good, latest.Number
			case 1:
				inUse = latest.Number
			}

			l.Trim(limit, func(r *revision.Revision) bool { return r.Number == inUse })

			g.Expect(l.Latest()).To(BeIdenticalTo(latest), "seed %d", seed)
			g.Expect(append(numbers(l), 0)).To(And(ContainElement(l.LastGood), ContainElement(inUse)), "seed %d", seed)
			g.Expect(len(l.Revisions)).To(BeNumerically("<=", limit+3), "seed %d", seed)
			g.Expect(l.Pins).To(HaveLen(len(l.Revisions)), "seed %d: a pin lasts exactly as long as its revision", seed)
		}
	}
}
