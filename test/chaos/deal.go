package chaos

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/capg-pools/capg-pools/test/gcesim"
)

const listMembers = "compute.instanceGroupManagers.listManagedInstances"

// dealer chooses the faults of one stage. Each is tied to a call that the change cannot do without, and no two
// to the same write, so all are bound to fire.
type dealer struct {
	dice   *rand.Rand
	plan   *plan
	change change
	unused []write
}

// headliners are the faults that cost the most time. A stage has at most one. Their number is prime,
// so that each comes round to every kind of stage.
var headliners = []func(*dealer) []fault{
	(*dealer).crashes,
	(*dealer).refusal,
	(*dealer).failover,
	(*dealer).lostReply,
	(*dealer).hang,
	(*dealer).failedOperation,
	(*dealer).outage,
	(*dealer).crashes,
	(*dealer).storm,
	(*dealer).lostReply,
	(*dealer).failedPage,
}

func (d *dealer) deal(turn uint64) []fault {
	faults := headliners[turn%uint64(len(headliners))](d)
	// A failover has its own replicas, and a further kill could not tell which leads.
	if !slices.ContainsFunc(faults, func(f fault) bool { return f.kind == failover }) {
		faults = append(faults, d.at(crash, anywhere)...)
	}
	faults = append(faults, d.at(pick(d.dice, kubernetesRefusal, kubernetesLostReply), inKubernetes)...)
	if oneIn(d.dice, 3) {
		faults = append(faults, d.lag())
	}
	return faults
}

func anywhere(write) bool       { return true }
func inKubernetes(w write) bool { return !w.inCompute() }

// at ties a fault to an unused write, if one suits.
func (d *dealer) at(k kind, suits func(write) bool) []fault {
	i := slices.IndexFunc(d.unused, suits)
	if i < 0 {
		return nil
	}
	f := fault{kind: k, write: d.unused[i]}
	d.unused = slices.Delete(d.unused, i, i+1)
	return []fault{f}
}

// onWrite has the simulator spoil a Compute write.
func (d *dealer) onWrite(k kind, spoil gcesim.Fault) []fault {
	faults := d.at(k, write.inCompute)
	for i := range faults {
		spoil.Method = string(faults[i].write)
		faults[i].injected = &spoil
	}
	return faults
}

// crashes kills the manager after every kind of write that the change makes.
func (d *dealer) crashes() (faults []fault) {
	for len(d.unused) > 0 {
		faults = append(faults, d.at(crash, anywhere)...)
	}
	return faults
}

func (d *dealer) failover() []fault { return d.at(failover, anywhere) }

func (d *dealer) errorReply() gcesim.Fault {
	return pick(d.dice,
		gcesim.Fault{Status: http.StatusForbidden}, gcesim.Fault{Status: http.StatusForbidden, Reason: "rateLimitExceeded"},
		gcesim.Fault{Status: http.StatusTooManyRequests},
		gcesim.Fault{Status: http.StatusInternalServerError}, gcesim.Fault{Status: http.StatusServiceUnavailable})
}

func (d *dealer) refusal() []fault {
	onWrite, onRead := d.errorReply(), d.errorReply()
	onWrite.Count = 2
	onRead.Count, onRead.Method = 2, pick(d.dice, listMembers, "compute.instances.list", "compute.instanceGroupManagers.get")
	return append(d.onWrite(refusal, onWrite), fault{kind: refusal, injected: &onRead})
}

// storm refuses calls of every method at random.
func (d *dealer) storm() []fault {
	reply := d.errorReply()
	reply.Method, reply.Probability, reply.Seed, reply.Count = "*", 0.4, d.dice.Uint64(), 10
	return []fault{{kind: refusal, injected: &reply}}
}

func (d *dealer) lostReply() []fault {
	return slices.Concat(
		d.onWrite(lostReply, gcesim.Fault{After: true, Drop: true, Count: 1}),
		d.onWrite(lostReply, gcesim.Fault{After: true, Status: http.StatusServiceUnavailable, Count: 1}))
}

func (d *dealer) failedOperation() []fault {
	spoil := gcesim.Fault{Operation: true, Count: 1}
	return slices.Concat(d.onWrite(failedOperation, spoil), d.onWrite(failedOperation, spoil))
}

// hang outlasts the manager's patience.
func (d *dealer) hang() []fault {
	spoil := gcesim.Fault{Hang: gcesim.Duration(time.Hour), Count: 1}
	if oneIn(d.dice, 2) {
		return d.onWrite(hang, spoil)
	}
	spoil.Method = listMembers
	return []fault{{kind: hang, injected: &spoil}}
}

// failedPage makes room for itself: pages of two, and three members in one group.
func (d *dealer) failedPage() []fault {
	if !d.change.listsAll {
		return d.refusal()
	}
	d.plan.switches[gcesim.ShortPages] = true
	d.plan.shape.replicas = int32(2*len(d.plan.shape.zones) + 1)
	return []fault{{kind: failedPage, injected: &gcesim.Fault{
		Method: pick(d.dice, listMembers, "compute.instances.list"), LaterPages: true, Status: http.StatusServiceUnavailable, Count: 2,
	}}}
}

func (d *dealer) outage() []fault {
	faults := d.at(outage, anywhere)
	for i := range faults {
		faults[i].lasts = time.Duration(12+d.dice.IntN(10)) * time.Second
	}
	return faults
}

// lag makes all lists late, or only some, so that one can show an earlier state than the last.
func (d *dealer) lag() fault {
	return fault{kind: lag, injected: &gcesim.Fault{
		Method: "*", Lag: gcesim.Duration(time.Duration(3+d.dice.IntN(8)) * time.Second), Probability: pick(d.dice, 1, 0.6), Seed: d.dice.Uint64(),
	}}
}
