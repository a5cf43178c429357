package e2e

import (
	"cmp"
	"os"
	"testing"

	"github.com/capg-pools/capg-pools/test/chaos"
)

func TestPoolsConvergeUnderFaults(t *testing.T) {
	t.Parallel()
	seeds, err := chaos.ParseSeeds(cmp.Or(os.Getenv("CHAOS_SEEDS"), "1-2"))
	if err != nil {
		t.Fatal("CHAOS_SEEDS:", err)
	}
	chaos.Run(t, seeds)
}
