# Left empty, the manager uses Application Default Credentials, such as Workload Identity.
apiVersion: v1
kind: Secret
metadata:
  name: manager-bootstrap-credentials
  namespace: system
type: Opaque
data:
  credentials.json: ${GCP_B64ENCODED_CREDENTIALS:=""}
