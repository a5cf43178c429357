package controllers

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/external"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capg-pools/capg-pools/cloud/model"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
)

// checkControlPlane says why workers of a version may not start yet. A version that the pool has already is not checked.
func (p *pass) checkControlPlane(ctx context.Context, workers string) problem {
	if latest := p.Ledger.Latest(); workers == "" || (latest != nil && latest.Source.Version == workers) {
		return problem{}
	}
	running, err := p.controlPlaneVersions(ctx)
	if err != nil {
		p.wakeIn(inFlightPoll / 2)
		return p.problem(expv1.WaitingForControlPlaneReason, "The control plane's version is unknown: %v", err)
	}
	for _, spelling := range running {
		controlPlane, err := model.NormalizeVersion(spelling)
		if err != nil || controlPlane == "" {
			continue
		}
		// A vendor's suffix, as in v1.34.3-gke.1, does not make a control plane older than v1.34.3.
		if version.MustParseGeneric(controlPlane).LessThan(version.MustParseGeneric(workers)) {
			p.wakeIn(inFlightPoll / 2)
			return p.problem(expv1.WaitingForControlPlaneReason,
				"The pool's version %s is newer than %s, which the control plane of Cluster %s runs", workers, controlPlane, p.ClusterName())
		}
	}
	return problem{}
}

// controlPlaneContract is the part of any control plane kind that says what it runs.
type controlPlaneContract struct {
	Spec struct {
		Version string `json:"version"`
	} `json:"spec"`
	Status struct {
		Version  string                    `json:"version"`
		Versions []clusterv1.StatusVersion `json:"versions"`
	} `json:"status"`
}

func (p *pass) controlPlaneVersions(ctx context.Context) ([]string, error) {
	var versions []string
	if !p.Cluster.Spec.ControlPlaneRef.IsDefined() {
		machines := &clusterv1.MachineList{}
		if err := p.r.Client.List(ctx, machines, client.InNamespace(p.Pool.Namespace),
			client.MatchingLabels{clusterv1.ClusterNameLabel: p.ClusterName()}, client.HasLabels{clusterv1.MachineControlPlaneLabel}); err != nil {
			return nil, fmt.Errorf("listing control plane Machines: %w", err)
		}
		for i := range machines.Items {
			versions = append(versions, machines.Items[i].Spec.Version)
		}
		return versions, nil
	}

	object, err := external.GetObjectFromContractVersionedRef(ctx, p.r.APIReader, p.Cluster.Spec.ControlPlaneRef, p.Pool.Namespace)
	if err != nil {
		return nil, err
	}
	data, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	var controlPlane controlPlaneContract
	if err := json.Unmarshal(data, &controlPlane); err != nil {
		return nil, fmt.Errorf("parsing %s %s: %w", object.GetKind(), object.GetName(), err)
	}
	for _, running := range controlPlane.Status.Versions {
		versions = append(versions, running.Version)
	}
	return append(versions, controlPlane.Status.Version, controlPlane.Spec.Version), nil
}
