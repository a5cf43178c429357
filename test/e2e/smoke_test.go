package e2e

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
	"github.com/capg-pools/capg-pools/test/sandbox/observer"
)

func TestImageChangeReplacesEveryVMGracefully(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 2, harness.WithKubeadm())
	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v1": 2}))
	web := pool.RunWorkload("web", 2, 1)
	old := pool.VMNames()

	pool.SetImage("node-v2")
	pool.WaitReplaced(old...)

	c.Expect(pool.Images()).To(Equal(map[string]int{"node-v2": 2}))
	c.Expect(pool.VMEvents(gcesim.EventCreated)).To(HaveLen(4))
	c.Expect(pool.Extremes()).To(Equal(observer.Extremes{LowestAvailable: 2, HighestVMs: 3}))
	web.WaitReady(2)
	c.ExpectRest(2 * harness.PollInterval)
}
