package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

func TestOnlyClusterAPISecretsAreCached(t *testing.T) {
	g := NewWithT(t)
	mgr := newTestManager(t)
	labelled := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: "default", Name: "demo-kubeconfig", Labels: map[string]string{clusterv1.ClusterNameLabel: "demo"},
	}}
	unlabelled := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "tenant-key"}}
	g.Expect(mgr.GetClient().Create(t.Context(), labelled)).To(Succeed())
	g.Expect(mgr.GetClient().Create(t.Context(), unlabelled)).To(Succeed())

	ctx := t.Context()
	go func() { _ = mgr.GetCache().Start(ctx) }()
	g.Expect(mgr.GetCache().WaitForCacheSync(ctx)).To(BeTrue())

	var cached corev1.SecretList
	g.Expect(mgr.GetCache().List(ctx, &cached)).To(Succeed())
	g.Expect(cached.Items).To(ConsistOf(HaveField("Name", labelled.Name)))
	g.Expect(mgr.GetClient().Get(ctx, client.ObjectKeyFromObject(unlabelled), &corev1.Secret{})).To(Succeed())
}

// newTestManager returns a manager for a new API server. It is not started, and listens on nothing.
func newTestManager(t *testing.T) ctrl.Manager {
	g := NewWithT(t)
	ctrl.SetLogger(logr.Discard())
	server := &envtest.Environment{BinaryAssetsDirectory: "bin/tools", UseExistingCluster: new(false)}
	_, err := server.Start()
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(server.Stop()).To(Succeed()) })
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	g.Expect(os.WriteFile(kubeconfig, server.KubeConfig, 0o600)).To(Succeed())
	t.Setenv("KUBECONFIG", kubeconfig)

	var o options
	flags := pflag.NewFlagSet("manager", pflag.ContinueOnError)
	o.addFlags(flags)
	g.Expect(flags.Parse([]string{"--health-addr=0", "--diagnostics-address=0"})).To(Succeed())
	mgr, err := newManager(&o)
	g.Expect(err).NotTo(HaveOccurred())
	return mgr
}
