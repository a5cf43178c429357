input:
  clusterName: prod
  cluster:
    project: demo
    region: us-central1
    network: {name: shared, hostProject: host}
    additionalLabels: {env: prod, team: all}
    resourceManagerTags: [{parentID: "1234", key: env, value: prod}]
  vm:
    instanceType: n2d-standard-8
    subnet: nodes
    publicIP: true
    aliasIPRanges: [{ipCidrRange: /24, subnetworkRangeName: pods}]
    ipForwarding: Disabled
    additionalLabels: {Team: Red}
    additionalMetadata: [{key: enable-oslogin, value: "TRUE"}, {key: empty}]
    additionalNetworkTags: [web, db]
    resourceManagerTags: [{parentID: demo, key: tier, value: gold}]
    rootDeviceSize: 100
    rootDeviceType: pd-ssd
    rootDiskEncryptionKey:
      keyType: Managed
      kmsKeyServiceAccount: kms@demo.iam.gserviceaccount.com
      managedKey: {kmsKeyName: projects/demo/locations/us/keyRings/r/cryptoKeys/k}
    additionalDisks: [{}, {deviceType: local-ssd}, {deviceType: pd-balanced, size: 200}]
    serviceAccounts: {email: nodes@demo.iam.gserviceaccount.com, scopes: [logging.write, compute.readonly]}
    preemptible: true
    provisioningModel: Spot
    onHostMaintenance: Terminate
    shieldedInstanceConfig: {secureBoot: Enabled, virtualizedTrustedPlatformModule: Disabled}
    confidentialCompute: Enabled
    guestAccelerators: [{type: nvidia-tesla-t4, count: 2}]
    minCPUPlatform: AMD Milan
  image: {path: projects/demo/global/images/node-v2, id: "102"}
  version: 1.34.3+build.1
  bootstrapSecret: prod-workers
  restart: "2026-01-01T00:00:00Z"
bootstrap: "discovery:\n  bootstrapToken:\n    token: abcdef.0123456789abcdef\n"
hash: a7b9cdf93cd3f287
record:
  bootstrapDigest: 7036457e23812b19
  fields:
    additionalDisks[0]:
      value: 30 GB pd-standard
    additionalDisks[1]:
      value: 375 GB local-ssd
    additionalDisks[2]:
      value: 200 GB pd-balanced
    additionalMetadata.empty:
      digest: a0e5204e20d76d58
    additionalMetadata.enable-oslogin:
      digest: c40777adfbbecad4
    additionalNetworkTags:
      value: db,web
    aliasIPRanges:
      value: pods:/24
    bootstrap.dataSecretName:
      value: prod-workers
    confidentialCompute:
      value: AMDEncryptedVirtualization
    guestAccelerators:
      value: 2 x nvidia-tesla-t4
    instanceType:
      value: n2d-standard-8
    ipForwarding:
      value: Disabled
    minCPUPlatform:
      value: AMD Milan
    network:
      value: shared
    network.hostProject:
      value: host
    preemptible:
      value: "true"
    provisioningModel:
      value: Spot
    publicIP:
      value: "true"
    resourceManagerTags.1234/env:
      value: prod
    resourceManagerTags.demo/tier:
      value: gold
    restart:
      value: "2026-01-01T00:00:00Z"
    rootDeviceSize:
      value: "100"
    rootDeviceType:
      value: pd-ssd
    rootDiskEncryptionKey:
      value: projects/demo/locations/us/keyRings/r/cryptoKeys/k
    rootDiskEncryptionKey.kmsKeyServiceAccount:
      value: kms@demo.iam.gserviceaccount.com
    serviceAccounts.email:
      value: nodes@demo.iam.gserviceaccount.com
    serviceAccounts.scopes:
      value: https://www.googleapis.com/auth/compute.readonly,https://www.googleapis.com/auth/logging.write
    shieldedInstanceConfig.integrityMonitoring:
      value: Disabled
    shieldedInstanceConfig.secureBoot:
      value: Enabled
    shieldedInstanceConfig.virtualizedTrustedPlatformModule:
      value: Disabled
    subnet:
      value: nodes
    version:
      value: v1.34.3
  image:
    id: "102"
    path: projects/demo/global/images/node-v2
  labels:
    env: prod
    team: red
stamp: '{"version":1,"hash":"a7b9cdf93cd3f287","labelKeys":["env","team"],"fields":{"additionalDisks[0]":{"value":"30
  GB pd-standard"},"additionalDisks[1]":{"value":"375 GB local-ssd"},"additionalDisks[2]":{"value":"200
  GB pd-balanced"},"additionalMetadata.empty":{"digest":"a0e5204e20d76d58"},"additionalMetadata.enable-oslogin":{"digest":"c40777adfbbecad4"},"additionalNetworkTags":{"value":"db,web"},"aliasIPRanges":{"value":"pods:/24"},"bootstrap.dataSecretName":{"value":"prod-workers"},"confidentialCompute":{"value":"AMDEncryptedVirtualization"},"guestAccelerators":{"value":"2
  x nvidia-tesla-t4"},"instanceType":{"value":"n2d-standard-8"},"ipForwarding":{"value":"Disabled"},"minCPUPlatform":{"value":"AMD
  Milan"},"network":{"value":"shared"},"network.hostProject":{"value":"host"},"preemptible":{"value":"true"},"provisioningModel":{"value":"Spot"},"publicIP":{"value":"true"},"resourceManagerTags.1234/env":{"value":"prod"},"resourceManagerTags.demo/tier":{"value":"gold"},"restart":{"value":"2026-01-01T00:00:00Z"},"rootDeviceSize":{"value":"100"},"rootDeviceType":{"value":"pd-ssd"},"rootDiskEncryptionKey":{"value":"projects/demo/locations/us/keyRings/r/cryptoKeys/k"},"rootDiskEncryptionKey.kmsKeyServiceAccount":{"value":"kms@demo.iam.gserviceaccount.com"},"serviceAccounts.email":{"value":"nodes@demo.iam.gserviceaccount.com"},"serviceAccounts.scopes":{"value":"https://www.googleapis.com/auth/compute.readonly,https://www.googleapis.com/auth/logging.write"},"shieldedInstanceConfig.integrityMonitoring":{"value":"Disabled"},"shieldedInstanceConfig.secureBoot":{"value":"Enabled"},"shieldedInstanceConfig.virtualizedTrustedPlatformModule":{"value":"Disabled"},"subnet":{"value":"nodes"},"version":{"value":"v1.34.3"}},"bootstrapDigest":"7036457e23812b19"}'
templateHash: b79dd34e399b9f90
