---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfig
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  joinConfiguration:
    nodeRegistration:
      name: '{{ ds.meta_data.local_hostname.split(".")[0] }}'
      kubeletExtraArgs:
      - {name: cloud-provider, value: external}
      taints:
      # Lifted when the pool's nodeTemplate is on the Node.
      - {key: gcp-pools.cluster.x-k8s.io/uninitialized, effect: NoSchedule}
