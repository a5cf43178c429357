// Package gcp surveys the behaviours of Compute Engine that the provider relies on or could not confirm.
// docs/faults.md describes it.
package gcp

import (
	"errors"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// These are flags, so that nothing in a developer's environment can start a run that costs money.
var (
	realRun         = flag.Bool("real", false, "Survey a real Google Cloud project.")
	projectFlag     = flag.String("project", "", "The project to survey.")
	credentialsFlag = flag.String("credentials", "", "The Google credential file to use. No other is looked for.")
	zoneFlag        = flag.String("zone", "us-central1-a", "The zone of the group.")
	subnetFlag      = flag.String("subnet", "", "A path such as regions/R/subnetworks/S. The default is the network default.")
)

func realSite(project, credentialsFile string) (site, error) {
	if project == "" || credentialsFile == "" {
		return site{}, errors.New("set both TEST_GCP_PROJECT and TEST_GCP_CREDENTIALS")
	}
	if _, _, err := loadKey(credentialsFile); err != nil {
		return site{}, err
	}
	return site{
		project: project, credentialsFile: credentialsFile, zone: *zoneFlag, subnet: *subnetFlag,
		endpoint: "https://compute.googleapis.com", transport: http.DefaultTransport,
		image:   "projects/debian-cloud/global/images/family/debian-12",
		polling: time.Second, patience: 5 * time.Minute,
	}, nil
}

func TestRealProject(t *testing.T) {
	if !*realRun {
		t.Skip("make test-gcp runs this")
	}
	s, err := realSite(*projectFlag, *credentialsFlag)
	if err != nil {
		t.Fatal(err)
	}
	l := newLab(t, s)
	// What was learnt before a failure is still worth having.
	defer func() { t.Log(l.report()) }()
	l.survey()
	l.Expect(l.broken()).To(BeEmpty(), "behaviours that the provider relies on and Compute lacks")
}

func TestARealRunNeedsAProjectAndAUsableKey(t *testing.T) {
	g := NewWithT(t)
	empty := filepath.Join(t.TempDir(), "key.json")
	g.Expect(os.WriteFile(empty, []byte("\n"), 0o600)).To(Succeed())

	g.Expect(realSite("", empty)).Error().To(MatchError(ContainSubstring("TEST_GCP_PROJECT")))
	g.Expect(realSite("p", "")).Error().To(MatchError(ContainSubstring("TEST_GCP_CREDENTIALS")))
	g.Expect(realSite("p", empty+".absent")).Error().To(MatchError(os.ErrNotExist))
	g.Expect(realSite("p", empty)).Error().To(MatchError(ContainSubstring("not a Google credential file")))
}
