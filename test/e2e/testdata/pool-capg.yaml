# A pool as CAPG spells it: the zone is on the MachinePool.
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachinePool
metadata:
  name: capg
spec:
  clusterName: test
  replicas: 1
  failureDomains:
    - us-central1-b
  template:
    spec:
      clusterName: test
      version: 1.34.3
      bootstrap:
        dataSecretName: test-bootstrap
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: GCPMachinePool
        name: capg
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: GCPMachinePool
metadata:
  name: capg
spec:
  instanceType: n2-standard-2
  image: global/images/node-v1
  rootDeviceSize: 50
  rootDeviceType: pd-ssd
  provisioningModel: Spot
  ipForwarding: Disabled
  shieldedInstanceConfig:
    secureBoot: Enabled
  additionalLabels:
    team: red
  additionalNetworkTags:
    - web
  serviceAccounts:
    email: default
    scopes:
      - https://www.googleapis.com/auth/cloud-platform
