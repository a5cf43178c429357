---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachinePool
metadata:
  name: "${CLUSTER_NAME}-workers"
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "${WORKER_MIN_COUNT:=1}"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "${WORKER_MAX_COUNT:=10}"
spec:
  clusterName: "${CLUSTER_NAME}"
  # No replicas: the autoscaler sets them, and applying this again must not undo that.
  template:
    spec:
      clusterName: "${CLUSTER_NAME}"
      version: "${KUBERNETES_VERSION}"
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfig
          name: "${CLUSTER_NAME}-workers"
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: GCPMachinePool
        name: "${CLUSTER_NAME}-workers"
