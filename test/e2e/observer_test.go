package e2e

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/sandbox"
	"github.com/capg-pools/capg-pools/test/sandbox/observer"
)

// The observer's rules have tests of their own. This one shows that the watches and the audit log feed them.
func TestObserverCatchesACarelessProvider(t *testing.T) {
	c := harness.NewCluster(t)
	c.Excuse(observer.Availability, "the test plays a provider that deletes a Machine with no successor")
	c.Excuse(observer.ExactlyOnce, "that Machine has to be made up for")
	c.Excuse(observer.Secrets, "the test publishes bootstrap data")
	pool := c.NewPool("workers", 1)
	c.Eventually(c.Events).Should(ContainElements(HaveSuffix("-a in us-central1-a"), HaveSuffix("-b in us-central1-b"), HaveSuffix("-c in us-central1-c")))
	c.ExpectRest(2 * harness.PollInterval)
	c.Expect(c.Observer.Violations(c.Ctx)).To(BeEmpty())

	config, err := sandbox.RESTConfig(c.Env.ManagementKubeconfig)
	c.Must(err)
	config.UserAgent = "capg-pools"
	careless, err := client.New(config, client.Options{Scheme: sandbox.Scheme})
	c.Must(err)
	victim := pool.VMNames()[0]
	c.Must(careless.Delete(c.Ctx, harness.Get[clusterv1.Machine](c, victim)))
	c.Must(careless.Create(c.Ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: c.Namespace, Name: "leak"},
		InvolvedObject: corev1.ObjectReference{Namespace: c.Namespace}, Message: sandbox.BootstrapData,
	}))

	pool.WaitReplaced(victim)
	c.Expect(c.Observer.Violations(c.Ctx)).To(ContainElements(
		And(HaveField("Promise", observer.Availability), HaveField("Detail", ContainSubstring(victim))),
		And(HaveField("Promise", observer.Secrets), HaveField("Detail", ContainSubstring("Event leak"))),
	))
}
