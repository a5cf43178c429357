package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capg-pools/capg-pools/cloud/scope"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

const (
	// workloadTimeout keeps a workload cluster that has stopped answering from holding a worker.
	workloadTimeout = 10 * time.Second
	// gatePoll is how often the pods of a health gate are read. Pods are not watched, as that would cache them all.
	gatePoll = 3 * time.Second
)

func (p *pass) clusterKey() client.ObjectKey {
	return client.ObjectKey{Namespace: p.Pool.Namespace, Name: p.ClusterName()}
}

// observeNodes finds each VM's Node.
func (p *pass) observeNodes(ctx context.Context) {
	if err := p.readNodes(ctx); err != nil {
		p.loseWorkload(err)
		return
	}
	for _, m := range p.Machines {
		m.Node = p.nodes[p.providerID(m.Object.Spec.Zone, m.Name())]
		note, cordoned := p.note(m), m.Node != nil && m.Node.Spec.Unschedulable
		if note.cordoned && !cordoned {
			note.uncordoned = p.Now
		}
		note.cordoned, m.Uncordoned = cordoned, note.uncordoned
	}
}

func (p *pass) readNodes(ctx context.Context) error {
	cluster := p.clusterKey()
	workload, err := p.r.ClusterCache.GetClient(ctx, cluster)
	if err != nil {
		return errors.New("there is no connection")
	}
	// The connection outlives several failed probes, and its cache of Nodes stands still meanwhile.
	if p.r.ClusterCache.GetHealthCheckingState(ctx, cluster).ConsecutiveFailures > 0 {
		return errors.New("its API server does not answer")
	}
	if err := p.r.watchNodes(ctx, cluster); err != nil {
		return fmt.Errorf("watching Nodes: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, workloadTimeout)
	defer cancel()
	nodes := &corev1.NodeList{}
	if err := workload.List(ctx, nodes, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing Nodes: %w", err)
	}
	p.workload, p.nodes = workload, make(map[string]*corev1.Node, len(nodes.Items))
	for i := range nodes.Items {
		p.nodes[nodes.Items[i].Spec.ProviderID] = &nodes.Items[i]
	}
	return nil
}

// loseWorkload makes the rest of the pass treat every Node's state as unknown.
func (p *pass) loseWorkload(err error) {
	p.workload, p.unreachable = nil, fmt.Errorf("the workload cluster %s cannot be reached: %w", p.ClusterName(), err)
	p.wakeIn(inFlightPoll / 2)
}

// readNodeDirectly returns nil for a Node that does not exist.
func (p *pass) readNodeDirectly(ctx context.Context, name string) (*corev1.Node, error) {
	direct, err := p.r.ClusterCache.GetUncachedClient(ctx, p.clusterKey())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, workloadTimeout)
	defer cancel()
	node := &corev1.Node{}
	if err := direct.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return node, nil
}

// observeGates reads the pods of the health gates' DaemonSets while a revision is on trial.
func (p *pass) observeGates(ctx context.Context) {
	if !p.Gated() || p.workload == nil {
		clear(p.memory.daemonSets)
		return
	}
	poll := gatePoll
	if p.Failed() || len(p.Machines) == 0 || p.Hold() != (scope.Hold{}) {
		// Nothing waits for the gates.
		poll = p.r.PollInterval
	}
	p.DaemonSets = map[expv1.DaemonSetGate]scope.DaemonSetPods{}
	for _, gate := range p.Pool.Spec.Strategy.HealthGates {
		if gate.DaemonSet == nil {
			continue
		}
		c := entry(p.memory.daemonSets, *gate.DaemonSet)
		pods, err := c.get(p, poll, func() (scope.DaemonSetPods, error) { return p.readDaemonSet(ctx, *gate.DaemonSet) })
		if err != nil {
			p.loseWorkload(fmt.Errorf("reading DaemonSet %s/%s: %w", gate.DaemonSet.Namespace, gate.DaemonSet.Name, err))
			return
		}
		p.DaemonSets[*gate.DaemonSet] = pods
		p.wakeAt(c.at.Add(poll))
	}
}

func (p *pass) readDaemonSet(ctx context.Context, gate expv1.DaemonSetGate) (scope.DaemonSetPods, error) {
	ctx, cancel := context.WithTimeout(ctx, workloadTimeout)
	defer cancel()
	daemonSet := &appsv1.DaemonSet{}
	if err := p.workload.Get(ctx, client.ObjectKey{Namespace: gate.Namespace, Name: gate.Name}, daemonSet); err != nil {
		return scope.DaemonSetPods{}, client.IgnoreNotFound(err)
	}
	selector, err := metav1.LabelSelectorAsSelector(daemonSet.Spec.Selector)
	if err != nil {
		return scope.DaemonSetPods{}, err
	}
	pods := &corev1.PodList{}
	if err := p.workload.List(ctx, pods, client.InNamespace(gate.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return scope.DaemonSetPods{}, err
	}

	found := scope.DaemonSetPods{Exists: true, ByNode: map[string]scope.Signal{}}
	for i := range pods.Items {
		pod := &pods.Items[i]
		if !metav1.IsControlledBy(pod, daemonSet) || !pod.DeletionTimestamp.IsZero() {
			continue
		}
		// A DaemonSet that surges has two pods on a Node for a while, and one that is Ready is enough.
		if other, ok := found.ByNode[pod.Spec.NodeName]; !ok || other.Failure != "" {
			found.ByNode[pod.Spec.NodeName] = podReadiness(pod)
		}
	}
	return found, nil
}

func podReadiness(pod *corev1.Pod) scope.Signal {
	signal := scope.Signal{Failure: "its pod " + pod.Name + " is not Ready", Since: pod.CreationTimestamp.Time}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			signal.Since = condition.LastTransitionTime.Time
			if condition.Status == corev1.ConditionTrue {
				signal.Failure = ""
			}
		}
	}
	return signal
}
