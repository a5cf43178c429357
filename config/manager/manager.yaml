apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller-manager
  namespace: system
  labels:
    control-plane: capg-controller-manager
spec:
  replicas: 1
  selector:
    matchLabels:
      control-plane: capg-controller-manager
  template:
    metadata:
      labels:
        control-plane: capg-controller-manager
    spec:
      serviceAccountName: manager
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - key: node-role.kubernetes.io/control-plane
        effect: NoSchedule
      containers:
      - name: manager
        image: controller:latest
        imagePullPolicy: IfNotPresent
        args:
        - --leader-elect
        - --credentials-file=/home/.gcp/credentials.json
        - --allow-cross-namespace-credentials=${CAPG_ALLOW_CROSS_NAMESPACE_CREDENTIALS:=false}
        - --allow-external-credentials=${CAPG_ALLOW_EXTERNAL_CREDENTIALS:=false}
        - --allow-service-endpoints=${CAPG_ALLOW_SERVICE_ENDPOINTS:=https://compute.googleapis.com}
        - --diagnostics-address=${CAPG_DIAGNOSTICS_ADDRESS:=:8443}
        - --insecure-diagnostics=${CAPG_INSECURE_DIAGNOSTICS:=false}
        - --v=${CAPG_LOGLEVEL:=0}
        ports:
        - name: webhook-server
          containerPort: 9443
        - name: healthz
          containerPort: 9440
        - name: metrics
          containerPort: 8443
        readinessProbe:
          httpGet:
            path: /readyz
            port: healthz
        livenessProbe:
          httpGet:
            path: /healthz
            port: healthz
        resources:
          requests:
            cpu: 100m
            memory: 200Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          runAsUser: 65532
          runAsGroup: 65532
          capabilities:
            drop: [ALL]
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - name: cert
          mountPath: /tmp/k8s-webhook-server/serving-certs
          readOnly: true
        - name: credentials
          mountPath: /home/.gcp
          readOnly: true
      volumes:
      - name: cert
        secret:
          secretName: capg-webhook-service-cert
      - name: credentials
        secret:
          secretName: manager-bootstrap-credentials
          optional: true
