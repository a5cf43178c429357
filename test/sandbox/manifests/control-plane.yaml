# A control plane that is ready from birth. Cluster API drains Nodes only when
# it has a live control plane Machine or, as here, an externally managed control plane.
# There is no status subresource, so clusterctl move carries the status along.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: stubcontrolplanes.controlplane.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/v1beta2: v1beta2}
spec:
  group: controlplane.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: StubControlPlane, plural: stubcontrolplanes}
  versions:
  - name: v1beta2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status:
            type: object
            default: {}
            x-kubernetes-preserve-unknown-fields: true
            properties:
              externalManagedControlPlane: {type: boolean, default: true}
              initialization:
                type: object
                default: {}
                properties:
                  controlPlaneInitialized: {type: boolean, default: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: stubcontrolplanetemplates.controlplane.cluster.x-k8s.io
  labels: {cluster.x-k8s.io/v1beta2: v1beta2}
spec:
  group: controlplane.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: StubControlPlaneTemplate, plural: stubcontrolplanetemplates}
  versions:
  - name: v1beta2
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
# Kubeadm bootstrap reads the control plane's version, and ships with access to KubeadmControlPlane only.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stub-control-plane-reader
rules:
- apiGroups: [controlplane.cluster.x-k8s.io]
  resources: [stubcontrolplanes]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stub-control-plane-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stub-control-plane-reader}
subjects:
- {kind: ServiceAccount, namespace: capi-kubeadm-bootstrap-system, name: capi-kubeadm-bootstrap-manager}
