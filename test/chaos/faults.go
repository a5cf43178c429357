package chaos

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"time"

	"github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capg-pools/capg-pools/test/gcesim"
	"github.com/capg-pools/capg-pools/test/sandbox"
)

type kind string

const (
	crash               kind = "kill -9"
	failover            kind = "leader failover"
	refusal             kind = "error reply"
	lostReply           kind = "lost reply"
	hang                kind = "hung call"
	failedOperation     kind = "failed operation"
	failedPage          kind = "failed later page"
	lag                 kind = "lagging lists"
	outage              kind = "unreachable workload cluster"
	kubernetesRefusal   kind = "error reply from Kubernetes"
	kubernetesLostReply kind = "lost reply from Kubernetes"
)

// fault is one thing that goes wrong.
type fault struct {
	kind kind
	// write is the write that it waits for, if any.
	write write
	// injected is set when the simulator does the work.
	injected *gcesim.Fault
	// lasts is the length of an outage.
	lasts time.Duration
	// before, if set, runs just ahead of a crash.
	before func(*run)
}

func (f fault) String() string {
	if f.injected != nil {
		details, _ := json.Marshal(f.injected) // It holds only numbers and text.
		return fmt.Sprintf("%s %s", f.kind, details)
	}
	return fmt.Sprintf("%s at %s", f.kind, f.write)
}

// armed is a fault that lies in wait.
type armed struct {
	// fired looks for proof that the fault has hit the manager. journal begins when the fault was armed.
	fired func(journal []gcesim.Entry) bool
	// disarm, if set, runs when the stage has converged.
	disarm func()
}

func (r *run) arm(f fault) armed {
	switch f.kind {
	case crash:
		return r.armCrash(f)
	case failover:
		return r.armFailover(f)
	case outage:
		return r.armOutage(f)
	case kubernetesRefusal, kubernetesLostReply:
		wire := r.tap.add(&tripwire{write: f.write, refuses: f.kind == kubernetesRefusal, losesReply: true})
		return armed{fired: func([]gcesim.Entry) bool { return wire.tripped.Load() }}
	}
	injected := *f.injected
	injected.UserAgent = "capg-pools"
	r.Must(r.Sim.AddFault(r.Ctx, injected))
	return armed{fired: func(journal []gcesim.Entry) bool {
		return slices.ContainsFunc(journal, func(e gcesim.Entry) bool {
			matches, _ := path.Match(injected.Method, e.Method) // The simulator has accepted the pattern.
			return e.Faulted && matches && (injected.Status == 0 || e.Status == injected.Status)
		})
	}}
}

// kill ends a replica from within the tap, and returns its pid.
func (r *run) kill(replica *sandbox.Manager, f fault) string {
	pid := r.pidOf(replica)
	r.logf("%s", f)
	if err := replica.Kill(); err != nil && !os.IsNotExist(err) {
		r.t.Error(err)
	}
	return pid
}

// pidOf is empty while the replica is kept down.
func (r *run) pidOf(replica *sandbox.Manager) string {
	pid, _ := os.ReadFile(r.management.EnvOf(replica).ManagerPidFile)
	return string(pid)
}

func (r *run) armCrash(f fault) armed {
	var killed string
	wire := r.tap.add(&tripwire{write: f.write, losesReply: true, act: func() {
		if f.before != nil {
			f.before(r)
		}
		killed = r.kill(r.manager, f)
	}})
	return armed{fired: func([]gcesim.Entry) bool { return wire.tripped.Load() && r.pidOf(r.manager) != killed }}
}

// armFailover replaces the manager with a leader and a standby for the length of the stage.
func (r *run) armFailover(f fault) armed {
	r.manager.Stop()
	leases := r.grantLeases()
	holder := func() string {
		var list coordinationv1.LeaseList
		r.Must(r.admin.List(r.Ctx, &list, client.InNamespace(leases)))
		if len(list.Items) == 0 {
			return ""
		}
		return ptr.Deref(list.Items[0].Spec.HolderIdentity, "")
	}
	election := []string{
		"--leader-elect=true", "--leader-election-namespace=" + leases,
		"--leader-elect-lease-duration=10s", "--leader-elect-renew-deadline=8s", "--leader-elect-retry-period=1s",
	}
	leader := r.startManager("leader", election...)
	r.Eventually(holder).ShouldNot(gomega.BeEmpty(), "the holder of the Lease")
	first := holder()
	standby := r.startManager("standby", election...)

	wire := r.tap.add(&tripwire{write: f.write, losesReply: true, act: func() {
		r.kill(leader, f)
		leader.Stop()
	}})
	return armed{
		fired: func([]gcesim.Entry) bool { return wire.tripped.Load() && cmp.Or(holder(), first) != first },
		disarm: func() {
			standby.Stop()
			r.Must(r.manager.Start(r.Ctx))
		},
	}
}

func (r *run) armOutage(f fault) armed {
	before, over := r.tap.unanswered.Load(), make(chan struct{})
	r.tap.add(&tripwire{write: f.write, act: func() {
		r.logf("%s for %s", f, f.lasts)
		r.CutWorkload()
		time.AfterFunc(f.lasts, func() {
			r.RestoreWorkload()
			close(over)
		})
	}})
	return armed{fired: func([]gcesim.Entry) bool {
		select {
		case <-over:
			return r.tap.unanswered.Load() > before
		default:
			return false
		}
	}}
}
