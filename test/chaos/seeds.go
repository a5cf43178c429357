package chaos

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// ParseSeeds reads a list such as 1-50 or 3,7,20-22.
func ParseSeeds(list string) (seeds []uint64, err error) {
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 32)
		last, lastErr := strconv.ParseUint(to, 10, 32)
		if cmp.Or(firstErr, lastErr) != nil || last < first {
			return nil, fmt.Errorf("%q is neither a seed nor a range such as 1-50", item)
		}
		for seed := first; seed <= last; seed++ {
			seeds = append(seeds, seed)
		}
	}
	return seeds, nil
}
