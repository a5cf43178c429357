package rollout

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

// Budgets returns how many VMs a pool of that size may have above it, and how many it may lack.
// Surge rounds up and unavailable rounds down. If both come to 0, unavailable is 1, so that a rollout can move.
func Budgets(strategy expv1.Strategy, size int) (surge, unavailable int) {
	surge = scaled(strategy.RollingUpdate.MaxSurge, size, true, 1)
	unavailable = scaled(strategy.RollingUpdate.MaxUnavailable, size, false, 0)
	if surge == 0 && unavailable == 0 {
		return 0, 1
	}
	return surge, unavailable
}

func scaled(budget *intstr.IntOrString, size int, roundUp bool, unset int) int {
	if budget == nil {
		return unset
	}
	text := strings.TrimSpace(budget.String())
	n, err := strconv.Atoi(text)
	if err != nil {
		n, err = intstr.GetScaledValueFromIntOrPercent(new(intstr.FromString(text)), size, roundUp)
	}
	if err != nil || n < 0 {
		return unset
	}
	return n
}

// spare reports whether the pool keeps enough VMs available without m.
func (p *pass) spare(m *member) bool {
	switch {
	case m.idle():
		return true
	case p.Blind:
		return false
	case m.sound():
		return p.sound > p.floor
	case m.Health == Available:
		return p.available > p.floor
	default:
		return p.available >= p.floor
	}
}

// spareExtra is spare for a VM that leaves the pool no smaller than its size: one of a pair, or one in a scale-down.
// Here the doubtful VMs vouch for each other, or a pool with two of them could never lose either.
func (p *pass) spareExtra(m *member) bool {
	return p.spare(m) || m.doubtful && p.available+p.doubtful > p.floor
}
