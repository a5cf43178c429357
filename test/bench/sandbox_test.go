package bench

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capg-pools/capg-pools/test/sandbox"
)

// startSandbox starts a sandbox that lasts until stop. Its logs stay if the benchmark has failed by then.
func startSandbox(b *testing.B, options sandbox.Options) (s *site, stop func(*testing.B)) {
	g := NewWithT(b)
	dir, err := os.MkdirTemp("", "capg-pools-bench-")
	g.Expect(err).NotTo(HaveOccurred())
	options.Root, options.Dir = filepath.Join("..", ".."), dir
	started, err := sandbox.Start(b.Context(), options)
	g.Expect(err).NotTo(HaveOccurred())

	return &site{Cluster: sandbox.Demo, env: started.Env, manager: started.Management.Manager}, func(b *testing.B) {
		started.Stop()
		if err := started.Err(); err != nil {
			b.Error(err)
		}
		if b.Failed() {
			b.Log("The sandbox's logs are in", dir)
		} else if err := os.RemoveAll(dir); err != nil {
			b.Error(err)
		}
	}
}
