# A pool as New Relic's fork of CAPG spells it: the zone, the network and the strategy are on the GCPMachinePool.
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachinePool
metadata:
  name: fork
spec:
  clusterName: test
  replicas: 1
  template:
    spec:
      clusterName: test
      version: v1.34.3
      bootstrap:
        dataSecretName: test-bootstrap
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: GCPMachinePool
        name: fork
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: GCPMachinePool
metadata:
  name: fork
spec:
  instanceType: n2-standard-4
  imageFamily: global/images/family/node
  location: us-central1
  zone: us-central1-c
  network: default
  minCPUPlatform: Intel Ice Lake
  publicIP: true
  nodeDrainTimeout: 5m
  additionalDisks:
    - deviceType: pd-ssd
      size: 100
  additionalLabels:
    team: blue
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 1
      deletePolicy: Newest
