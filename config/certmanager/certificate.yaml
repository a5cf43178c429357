# Kustomize does not know cert-manager's references, so they carry their final names.
# clusterctl rewrites the namespace in them when it installs elsewhere.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: selfsigned-issuer
  namespace: system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: serving-cert
  namespace: system
spec:
  dnsNames:
  - capg-webhook-service.capg-system.svc
  - capg-webhook-service.capg-system.svc.cluster.local
  issuerRef:
    kind: Issuer
    name: capg-selfsigned-issuer
  secretName: capg-webhook-service-cert
