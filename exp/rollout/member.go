package rollout

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

// member is a VM and what a pass has worked out about it.
type member struct {
	VM
	home *zone
	// counted is the zone in which its place will end up. It is nil for a VM that holds no place.
	counted *zone
	// predecessor is the VM that its intent names, if that still has an object.
	predecessor *member
	// successor is the surge VM that waits to take its place.
	successor *member
	// due is why a rollout should replace it: RetiredStale, RetiredZoneChange or not at all.
	due expv1.RetireReason
	// broken is true when repair should replace it.
	broken bool
	// doubtful is true when it is Unsure and waiting will not help: it has to go, or has long been so.
	doubtful bool
	// failedSuccessors is the attempt that its last surge VM ended on.
	failedSuccessors int32
	// rank and order sort it for removal.
	rank  int
	order int64
}

func (m *member) going() bool { return m.Intent.Retiring != "" }

func (m *member) regular() bool { return !m.going() && !m.Intent.Surge }

func (m *member) surge() bool { return !m.going() && m.Intent.Surge }

func (m *member) sound() bool { return m.Health == Available && m.FailingGate == "" }

// idle is true when the VM is known to serve nothing, so that removing it costs no availability.
func (m *member) idle() bool { return m.Health == Unjoined || m.Health == Unavailable }

func (m *member) unborn() bool { return m.Phase < Born && m.Health == Unjoined }

// starved is true when the VM waits for stock or quota.
func (m *member) starved() bool { return m.unborn() && (m.StockedOut || m.OverQuota) }

// fresh is true when the VM is known to be of the target revision, labels aside.
func (m *member) fresh() bool { return m.Verdict != Unexamined && m.Verdict != Stale }

// unproven is true for a VM that has taken another's place and is not known to work.
// One that is not examined may seem sound only because its gates have not been checked.
func (m *member) unproven() bool {
	return m.regular() && m.Intent.Replaces != "" && (m.Verdict == Unexamined || m.fresh() && !m.sound())
}

// sortForRemoval sorts by rank, and within a rank by the delete policy.
func (p *pass) sortForRemoval(members []*member, rank func(*member) int) {
	for _, m := range members {
		m.rank = rank(m)
		switch p.Strategy.RollingUpdate.DeletePolicy {
		case expv1.NewestDeletePolicy:
			m.order = -m.Created.UnixMicro()
		case expv1.RandomDeletePolicy:
			// A hash, so that every pass makes the same choice.
			sum := sha256.Sum256([]byte(m.Name))
			m.order = int64(binary.BigEndian.Uint32(sum[:]))
		default:
			m.order = m.Created.UnixMicro()
		}
	}
	slices.SortFunc(members, compareForRemoval)
}

func compareForRemoval(a, b *member) int {
	if c := cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.order, b.order)); c != 0 {
		return c
	}
	return strings.Compare(a.Name, b.Name)
}
