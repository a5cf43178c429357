package gcp

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"math/bits"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capg-pools/capg-pools/test/gcesim"
)

// simulatedSite starts a simulator, and checks at the end that the survey has left nothing in it.
func simulatedSite(t *testing.T, switches map[gcesim.Switch]bool) site {
	g := NewWithT(t)
	// Operations and deletions last long enough to be caught under way on a busy machine.
	server, err := gcesim.Start(gcesim.Options{BootTime: 50 * time.Millisecond, DeleteTime: 2 * time.Second, OperationTime: 150 * time.Millisecond})
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() {
		defer server.Close()
		g.Expect(server.Client().State(context.Background())).To(HaveField("Resources", ConsistOf()), "what the survey left")
	})
	g.Expect(server.Client().SetSwitches(t.Context(), switches)).To(Succeed())
	key, err := server.Client().IssueKey(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	keyFile := filepath.Join(t.TempDir(), "key.json")
	g.Expect(os.WriteFile(keyFile, key.JSON, 0o600)).To(Succeed())
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(server.CA)
	return site{
		project: gcesim.DemoProject, zone: gcesim.Region + "-a", credentialsFile: keyFile, endpoint: server.URL,
		transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}},
		image:     "projects/demo/global/images/node-v1", polling: 100 * time.Millisecond, patience: 5 * time.Second,
	}
}

// Each run sets the switches by one bit of their index, so that every switch goes both ways,
// and for any two there is a run that tells them apart.
func TestSurveyReportsEverySwitchEitherWay(t *testing.T) {
	t.Parallel()
	var runs sync.WaitGroup
	for bit := range bits.Len(uint(len(gcesim.Switches()))) {
		for value := range 2 {
			switches := map[gcesim.Switch]bool{}
			for i, s := range gcesim.Switches() {
				switches[s] = i>>bit&1 == value
			}
			// The runs mostly wait, so they are not held to the number of cores.
			runs.Go(func() {
				t.Run(fmt.Sprintf("bit%d=%d", bit, value), func(t *testing.T) {
					l := newLab(t, simulatedSite(t, switches))
					l.survey()
					l.Expect(l.ways).To(Equal(switches), l.report())
					l.Expect(l.broken()).To(BeEmpty())
				})
			})
		}
	}
	runs.Wait()
}

// deaf is a Compute that mishears parts of a request.
type deaf struct {
	next   http.RoundTripper
	unsaid map[string]string
}

func (d deaf) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body == nil {
		return d.next.RoundTrip(r)
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	for said, heard := range d.unsaid {
		body = bytes.ReplaceAll(body, []byte(said), []byte(heard))
	}
	r = r.Clone(r.Context())
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return d.next.RoundTrip(r)
}

func TestSurveyReportsWhatComputeLacks(t *testing.T) {
	t.Parallel()
	s := simulatedSite(t, nil)
	s.transport = deaf{s.transport, map[string]string{`"YES"`: `"NO"`}}
	l := newLab(t, s)
	l.survey()
	l.Expect(l.broken()).To(ConsistOf("A new group keeps the provider's mark and policies", "A repair uses the group's current template"))
	l.Expect(l.report()).To(ContainSubstring("BROKEN  A repair uses"))
}
