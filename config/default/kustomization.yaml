apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: capg-system
namePrefix: capg-
labels:
- pairs:
    cluster.x-k8s.io/provider: infrastructure-gcp-pools
  includeSelectors: true
resources:
- namespace.yaml
- ../crd
- ../rbac
- ../manager
- ../webhook
- ../certmanager
