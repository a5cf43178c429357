package chaos

import (
	"net/http"
	"time"

	"github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capg-pools/capg-pools/test/e2e/harness"
	"github.com/capg-pools/capg-pools/test/gcesim"
)

// longestLag is just under what the provider allows for.
const longestLag = gcesim.Duration(14 * time.Second)

var templatesLag = fault{kind: lag, injected: &gcesim.Fault{Method: "compute.instanceTemplates.list", Lag: longestLag}}

// ambushes are plans whose timing is too narrow for seeds to hit.
var ambushes = map[string]plan{
	"a list hides the template made just before a crash": {stages: []stage{{
		change{name: "create a pool that is deleted at its first write to Compute", do: func(r *run) {
			r.pool = r.CreatePool("workers", 0)
			r.pool.WaitGone()
		}},
		[]fault{templatesLag, {kind: crash, write: insertTemplate, before: func(r *run) {
			if err := r.Management.Delete(r.Ctx, &clusterv1.MachinePool{ObjectMeta: metav1.ObjectMeta{Name: "workers"}}); err != nil {
				r.t.Error(err)
			}
		}}},
	}}},

	"a list hides a template whose deletion failed": {stages: []stage{{
		change{name: "create and delete a pool", do: func(r *run) {
			r.pool = r.CreatePool("workers", 0, harness.InZones("a"))
			r.Eventually(r.pool.Groups).WithPolling(time.Second / 4).Should(gomega.HaveLen(1))
			deletePool.do(r)
		}},
		[]fault{templatesLag, {kind: failedOperation, injected: &gcesim.Fault{Method: string(deleteTemplate), Operation: true, Count: 1}}},
	}}},

	"a list hides a new VM whose deletion failed": {stages: []stage{{
		change{name: "create a VM and remove it at once", do: func(r *run) {
			r.tap.add(&tripwire{write: deleteInstances, act: func() {
				if err := r.Sim.AddFault(r.Ctx, gcesim.Fault{Lag: longestLag}); err != nil {
					r.t.Error(err)
				}
			}})
			r.pool = r.CreatePool("workers", 1, harness.InZones("a"))
			r.created++
			r.Eventually(r.pool.State).WithPolling(time.Second / 4).Should(gomega.HaveField("GCPMachinePool.Spec.ProviderIDList", gomega.HaveLen(1)))
			r.pool.Scale(0)
			r.Eventually(r.pool.State).Should(gomega.HaveField("PoolMachines", gomega.BeEmpty()))
			r.Expect(r.pool.VMs()).To(gomega.BeEmpty(), "VMs that have outlived their objects")
			r.Must(r.Sim.ClearFaults(r.Ctx))
			deletePool.do(r)
		}},
		[]fault{{kind: failedOperation, injected: &gcesim.Fault{Method: string(deleteInstances), Operation: true, Count: 1}}},
	}}},

	"a failed change of template is forgotten before it is read": {
		shape:    shape{replicas: 1, zones: []string{"a"}, surge: "1", unavailable: "0"},
		switches: map[gcesim.Switch]bool{gcesim.OperationsExpire: true},
		stages: []stage{{change: createPool}, {rollImage, []fault{
			{kind: failedOperation, injected: &gcesim.Fault{Method: string(setTemplate), Operation: true, Count: 1}},
			{kind: refusal, injected: &gcesim.Fault{Method: "compute.zoneOperations.get", Status: http.StatusServiceUnavailable, Count: 4}},
		}}, {change: deletePool}},
	},
}
