package e2e

import (
	"encoding/json"
	"fmt"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/capg-pools/capg-pools/test/e2e/harness"
)

// pastManagerRestart runs a command again for as long as the manager's webhook is away.
func pastManagerRestart(c *harness.Cluster, run func(string, ...string) (string, int), stdin string, args ...string) (output string, exitCode int) {
	c.Eventually(func() string {
		output, exitCode = run(stdin, args...)
		return output
	}).WithPolling(harness.PollInterval).ShouldNot(ContainSubstring("failed calling webhook"))
	return output, exitCode
}

// runPlugin runs a command line of the plugin, expects its exit code, and returns its output.
func runPlugin(c *harness.Cluster, exitCode int, stdin, commandLine string) string {
	output, code := pastManagerRestart(c, c.Plugin, stdin, strings.Fields(commandLine)...)
	c.ExpectWithOffset(1, code).To(Equal(exitCode), "kubectl gcppool %s printed:\n%s", commandLine, output)
	return output
}

// plannedVMs is part of the JSON that plan prints, spelled out here as a script would.
type plannedVMs struct{ Now, Replaced, InPlace, Added, Removed, Peak int }

// planOnePool runs plan on a manifest that changes one pool.
func planOnePool(c *harness.Cluster, manifest string) plannedVMs {
	var plan struct{ Pools []struct{ VMs plannedVMs } }
	c.Must(json.Unmarshal([]byte(runPlugin(c, 1, manifest, "plan -f - -o json")), &plan))
	c.ExpectWithOffset(1, plan.Pools).To(HaveLen(1))
	return plan.Pools[0].VMs
}

func applyManifest(c *harness.Cluster, manifest string) {
	output, code := pastManagerRestart(c, c.Kubectl, manifest, "apply", "-f", "-")
	c.ExpectWithOffset(1, code).To(BeZero(), output)
}

// gcpPoolYAML is the GCPMachinePool "workers" with the given lines in its spec.
func gcpPoolYAML(spec ...string) string {
	return `---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: GCPMachinePool
metadata:
  name: workers
spec:
  instanceType: n2-standard-2
  ` + strings.Join(spec, "\n  ") + "\n"
}

// machinePoolYAML is the MachinePool "general", which refers to the GCPMachinePool "workers".
func machinePoolYAML(c *harness.Cluster, replicas int, version string) string {
	return fmt.Sprintf(`---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachinePool
metadata:
  name: general
spec:
  clusterName: %[1]s
  replicas: %[2]d
  template:
    spec:
      clusterName: %[1]s
      version: %[3]s
      bootstrap: {dataSecretName: %[4]s}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: GCPMachinePool, name: workers}
`, c.Name, replicas, version, c.BootstrapSecret())
}
