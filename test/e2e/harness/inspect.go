package harness

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/capg-pools/capg-pools/test/gcesim"
	"github.com/capg-pools/capg-pools/test/sandbox"
)

// Cloud returns the truth about the project.
func (c *Cluster) Cloud() gcesim.State {
	c.t.Helper()
	state, err := c.Sim.State(c.Ctx)
	c.Must(err)
	return state
}

// Journal returns the project's requests and VM events.
func (c *Cluster) Journal() []gcesim.Entry {
	c.t.Helper()
	entries, err := c.Sim.Journal(c.Ctx, 0)
	c.Must(err)
	return entries
}

// Calls returns the manager's requests whose method matches a glob such as compute.*.insert.
func (c *Cluster) Calls(method string) []gcesim.Entry {
	c.t.Helper()
	return slices.DeleteFunc(c.Journal(), func(e gcesim.Entry) bool {
		matches, err := filepath.Match(method, e.Method)
		c.Must(err)
		return !matches || e.Kind != gcesim.KindRequest || !strings.Contains(e.UserAgent, "capg-pools")
	})
}

// Events returns the namespace's events as "Kind/name Reason: message", oldest first.
func (c *Cluster) Events() []string {
	c.t.Helper()
	var events corev1.EventList
	c.Must(c.Management.List(c.Ctx, &events))
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	lines := make([]string, len(events.Items))
	for i, e := range events.Items {
		lines[i] = fmt.Sprintf("%s/%s %s: %s", e.InvolvedObject.Kind, e.InvolvedObject.Name, e.Reason, e.Message)
	}
	return lines
}

// ManagerLog returns the manager's log lines that mention the namespace.
func (c *Cluster) ManagerLog() []string {
	c.t.Helper()
	log, err := os.ReadFile(c.Env.ManagerLog)
	c.Must(err)
	return slices.DeleteFunc(strings.Split(string(log), "\n"), func(line string) bool { return !strings.Contains(line, c.Namespace) })
}

// Metrics returns the manager's metrics in Prometheus's text format, which the observer also searches for secrets.
func (c *Cluster) Metrics() string {
	c.t.Helper()
	var text []byte
	// A manager that was killed takes a moment to come back.
	c.Eventually(func() error {
		response, err := http.Get(c.Env.ManagerMetricsURL)
		if err != nil {
			return err
		}
		text, err = io.ReadAll(response.Body)
		return errors.Join(err, response.Body.Close())
	}).Should(gomega.Succeed())
	c.Observer.Inspect("the manager's metrics", string(text))
	return string(text)
}

// ExpectRest fails if the manager writes to Compute or to either API server during the next period.
func (c *Cluster) ExpectRest(period time.Duration) {
	c.t.Helper()
	c.Consistently(c.Observer.ManagerWrites).WithArguments(c.Ctx, time.Now()).
		WithTimeout(period).WithPolling(time.Second).Should(gomega.BeEmpty(), "writes by the manager")
}

// Run runs a program against the management cluster, and returns its combined output and exit code.
func (c *Cluster) Run(stdin, program string, args ...string) (output string, exitCode int) {
	c.t.Helper()
	cmd := exec.CommandContext(c.Ctx, program, args...)
	cmd.Env = []string{
		"HOME=" + c.t.TempDir(), "KUBECONFIG=" + c.Env.ManagementKubeconfig, "CLUSTERCTL_DISABLE_VERSIONCHECK=true",
		"PATH=" + filepath.Join(root, "bin"),
	}
	cmd.Stdin = strings.NewReader(stdin)
	text, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		c.Must(err)
	}
	return string(text), cmd.ProcessState.ExitCode()
}

// Kubectl runs kubectl in the namespace.
func (c *Cluster) Kubectl(stdin string, args ...string) (output string, exitCode int) {
	c.t.Helper()
	return c.Run(stdin, sandbox.ToolPath(root, "kubectl"), append(args, "--namespace", c.Namespace)...)
}

// Plugin runs kubectl gcppool in the namespace. The observer searches its output for secrets.
func (c *Cluster) Plugin(stdin string, args ...string) (output string, exitCode int) {
	c.t.Helper()
	output, exitCode = c.Kubectl(stdin, append([]string{"gcppool"}, args...)...)
	c.Observer.Inspect("the plugin's output", output)
	return output, exitCode
}
