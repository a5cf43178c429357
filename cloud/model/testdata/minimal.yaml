input:
  clusterName: demo
  cluster: {project: demo, region: us-central1}
  vm: {instanceType: e2-medium}
  image: {path: projects/demo/global/images/node-v1, id: "101"}
  bootstrapSecret: demo-bootstrap
bootstrap: "#cloud-config\n"
hash: 53a492a3413ec130
record:
  bootstrapDigest: b44287008d7256c6
  fields:
    bootstrap.dataSecretName:
      value: demo-bootstrap
    instanceType:
      value: e2-medium
  image:
    id: "101"
    path: projects/demo/global/images/node-v1
stamp: '{"version":1,"hash":"53a492a3413ec130","fields":{"bootstrap.dataSecretName":{"value":"demo-bootstrap"},"instanceType":{"value":"e2-medium"}},"bootstrapDigest":"b44287008d7256c6"}'
templateHash: 71a408416bc7a690
