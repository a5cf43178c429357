package scope

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
)

func TestOnlyARecentAutoscalerTaintCondemnsAVM(t *testing.T) {
	g := NewWithT(t)
	condemned := func(key, value string) bool {
		m := MachinePoolMachineScope{
			Pool: &MachinePoolScope{Now: time.Unix(10_000, 0)},
			Node: &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: key, Value: value}}}},
		}
		return m.Condemned()
	}
	g.Expect(condemned("ToBeDeletedByClusterAutoscaler", "8201")).To(BeTrue())
	g.Expect(condemned("ToBeDeletedByClusterAutoscaler", "8200")).To(BeFalse(), "it was left behind")
	g.Expect(condemned("ToBeDeletedByClusterAutoscaler", "")).To(BeFalse(), "it would never expire")
	g.Expect(condemned("DeletionCandidateOfClusterAutoscaler", "9999")).To(BeFalse(), "nothing is decided yet")
}
