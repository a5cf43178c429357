package e2e

import (
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	. "github.com/onsi/gomega/gstruct"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/test/e2e/harness"
)

// columnHeading matches a heading of kubectl get, which may hold single spaces, and its padding.
var columnHeading = regexp.MustCompile(`\S+(?: \S+)* *`)

// kubectlRow returns what kubectl get prints for one object, by column.
func kubectlRow(c *harness.Cluster, args ...string) map[string]string {
	output, code := c.Kubectl("", append([]string{"get"}, args...)...)
	c.Expect(code).To(BeZero(), output)
	headings, values, _ := strings.Cut(output, "\n")
	values += strings.Repeat(" ", len(headings))
	row := map[string]string{}
	for _, at := range columnHeading.FindAllStringIndex(headings, -1) {
		row[strings.TrimSpace(headings[at[0]:at[1]])] = strings.TrimSpace(values[at[0]:at[1]])
	}
	return row
}

func haveColumns(want map[string]string) OmegaMatcher {
	keys := Keys{}
	for heading, value := range want {
		keys[heading] = Equal(value)
	}
	return MatchKeys(IgnoreExtras, keys)
}

func TestColumnsConditionsAndEventsTellEachStep(t *testing.T) {
	c := harness.NewCluster(t)
	pool := c.NewPool("workers", 1, harness.InZones("a"))
	old := pool.VMs()[0]
	c.Expect(kubectlRow(c, "gcpmp", pool.Name, "-o", "wide")).To(haveColumns(map[string]string{
		"CLUSTER": c.Name, "REPLICAS": "1", "READY": "1", "UP-TO-DATE": "1", "REVISION": "1",
		"STATE": "Ready", "ROLLOUT": "Complete", "IMAGE": c.Image("node-v1"),
	}))
	c.Expect(kubectlRow(c, "gcpmpm", old.Name)).To(haveColumns(map[string]string{
		"ZONE": old.Zone, "STEP": "Running", "NODE": old.Name, "REVISION": "1", "LATEST MODEL": "true", "WHY NOT": "",
	}))

	// With no room in the zone, the rollout stays at its first step.
	c.Must(c.Sim.SetCapacity(c.Ctx, old.Zone, 0))
	hookMachines(c, old.Name)
	pool.SetImage("node-v2")
	c.Eventually(pool.VMNames).Should(HaveLen(2))
	fresh := namesExcept(pool.VMNames(), old.Name)[0]
	pool.WaitReason(expv1.RollingOutCondition, expv1.StockoutReason, fresh)
	pool.WaitReason(expv1.UpToDateCondition, expv1.StaleReason)
	c.Expect(kubectlRow(c, "gcpmpm", fresh)).To(haveColumns(map[string]string{"STEP": "Creating", "NODE": "", "LATEST MODEL": ""}))
	c.Expect(kubectlRow(c, "gcpmpm", old.Name)).To(haveColumns(map[string]string{
		"STEP": "Running", "REVISION": "1", "LATEST MODEL": "false", "WHY NOT": "image: node-v1 -> node-v2",
	}))

	c.Must(c.Sim.SetCapacity(c.Ctx, old.Zone, 1))
	pool.WaitReason(expv1.RollingOutCondition, expv1.DrainingReason, old.Name, preDrainHook)
	c.Expect(kubectlRow(c, "gcpmp", pool.Name)).To(haveColumns(map[string]string{
		"REPLICAS": "2", "READY": "1", "UP-TO-DATE": "1", "REVISION": "2", "STATE": "Ready", "ROLLOUT": "Draining",
	}))
	c.Expect(kubectlRow(c, "gcpmpm", fresh)).To(haveColumns(map[string]string{"STEP": "Running", "NODE": fresh, "REVISION": "2", "LATEST MODEL": "true"}))
	c.Eventually(c.Events).Should(ContainElement(ContainSubstring("RevisionGood: Revision 2")))
	c.Expect(c.Events()).NotTo(ContainElement(ContainSubstring("RolloutComplete")), "while an old VM is left")
	draining := harness.Get[expv1.GCPMachinePoolMachine](c, old.Name).Status
	c.Expect(draining.Step).To(Equal(expv1.StepDraining))
	c.Expect(meta.IsStatusConditionTrue(draining.Conditions, expv1.ReadyCondition)).To(BeTrue(), "a stale VM that runs is Ready")
	c.Expect(meta.FindStatusCondition(draining.Conditions, clusterv1.DeletingCondition)).To(
		SatisfyAll(HaveField("Status", metav1.ConditionTrue), HaveField("Reason", expv1.DrainingReason)))

	unhookMachines(c, old.Name)
	pool.WaitReplaced(old.Name)
	onPool := func(reason, part string) OmegaMatcher {
		return SatisfyAll(HavePrefix("GCPMachinePool/%s %s: ", pool.Name, reason), ContainSubstring("%s", part))
	}
	c.Eventually(c.Events).Should(ContainElements(
		onPool("NewRevision", "Revision 1"),
		onPool("CreatingGroup", old.Group),
		onPool("CreatingVMs", old.Name),
		onPool("NewRevision", "Revision 2"),
		"GCPMachinePoolMachine/"+old.Name+" Stale: image: node-v1 -> node-v2",
		onPool("CreatingVMs", fresh),
		onPool("RemovingVM", old.Name),
		onPool("DeletingVMs", old.Name),
		onPool("RolloutComplete", "revision 2"),
	))
}
