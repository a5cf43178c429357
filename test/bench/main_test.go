// Package bench measures the real manager, with its own and Cluster API's default settings, on sandboxes of its own.
// docs/benchmarks.md says how each figure is taken.
package bench

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/capg-pools/capg-pools/test/sandbox"
)

const (
	// smallSize is the number of VMs in each of the many pools.
	smallSize = 10
	// waves is the number of steps in which a rollout replaces a pool.
	waves = 10
)

var (
	largeSize = flag.Int("vms", 1000, "VMs in the large pool, at least 20. The other sizes follow from it.")
	cpuWaves  = flag.Int("cpu-waves", 3, "Of a rollout's 10 waves, how many the CPU time is measured over.")
	profiler  = flag.String("profiler-address", "", "Where the manager of the large pool, or of the many pools, serves pprof, such as 127.0.0.1:6060.")

	summary = tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
)

func mediumSize() int { return *largeSize / 10 }

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	flag.Parse()
	// A benchmark changes its pool for good, so it cannot loop.
	err := errors.Join(flag.Set("test.benchtime", "1x"), os.Setenv("GCE_METADATA_HOST", sandbox.NoMetadataServer))
	if *largeSize < 2*smallSize || *cpuWaves < 1 || *cpuWaves > waves {
		err = errors.New("-vms must be at least 20, and -cpu-waves from 1 to 10")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	code := m.Run()
	if summary.Flush() != nil {
		code = 1
	}
	os.Exit(code)
}

// figure is a measurement and the most that it should be.
type figure struct {
	name          string
	value, target float64
	unit          string
	// basis gives the measurements behind the value.
	basis string
}

// report does not fail on a missed target, which may be the hardware's doing.
func report(b *testing.B, f figure) {
	b.Helper()
	verdict := "holds"
	if f.value > f.target {
		verdict = "MISSED"
	}
	line := fmt.Sprintf("%s\t%.4g %s\ttarget %g\t%s\t%s", f.name, math.Round(100*f.value)/100, f.unit, f.target, verdict, f.basis)
	b.Log(line)
	_, _ = fmt.Fprintln(summary, line) // Flush reports a failure.
}

func median(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}
