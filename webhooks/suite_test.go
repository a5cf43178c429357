package webhooks_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	infrav1 "github.com/capg-pools/capg-pools/api/v1beta1"
	expv1 "github.com/capg-pools/capg-pools/exp/api/v1beta1"
	"github.com/capg-pools/capg-pools/webhooks"
)

// k8s talks to a real API server that has the shipped CRDs and calls the webhooks.
var k8s client.Client

func TestMain(m *testing.M) {
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) (err error) {
	ctrl.SetLogger(logr.Discard())
	scheme := runtime.NewScheme()
	if err := errors.Join(infrav1.AddToScheme(scheme), expv1.AddToScheme(scheme), clusterv1.AddToScheme(scheme)); err != nil {
		return err
	}
	core, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/cluster-api").Output()
	if err != nil {
		return fmt.Errorf("finding Cluster API's CRDs: %w", err)
	}
	coreCRD := filepath.Join(strings.TrimSpace(string(core)), "core/config/crd/bases/cluster.x-k8s.io_")
	env := &envtest.Environment{
		BinaryAssetsDirectory: "../bin/tools",
		CRDDirectoryPaths:     []string{"../config/crd/bases", coreCRD + "clusters.yaml", coreCRD + "machinepools.yaml"},
		ErrorIfCRDPathMissing: true,
		WebhookInstallOptions: envtest.WebhookInstallOptions{Paths: []string{"../config/webhook/manifests.yaml"}},
	}
	defer func() { err = errors.Join(err, env.Stop()) }()
	config, err := env.Start()
	if err != nil {
		return err
	}
	if k8s, err = client.New(config, client.Options{Scheme: scheme, FieldValidation: "Strict"}); err != nil {
		return err
	}

	serving := env.WebhookInstallOptions
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:        scheme,
		Metrics:       metricsserver.Options{BindAddress: "0"},
		WebhookServer: webhook.NewServer(webhook.Options{Host: serving.LocalServingHost, Port: serving.LocalServingPort, CertDir: serving.LocalServingCertDir}),
	})
	if err != nil {
		return err
	}
	if err := webhooks.Setup(mgr); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	defer func() {
		stop()
		err = errors.Join(err, <-stopped)
	}()

	// A refusal shows that the server is up and that the API server has picked up the configuration.
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		err := k8s.Create(ctx, object(pool, "probe", `additionalLabels: {capg-role: x}`), client.DryRunAll)
		return err != nil && strings.Contains(err.Error(), "reserved"), nil
	})
	if err != nil {
		return fmt.Errorf("waiting for the webhooks: %w", err)
	}
	m.Run()
	return nil
}
