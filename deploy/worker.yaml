# Written from deploy/chart by scripts/render_manifests.py.
# The workers. One is elected to decide. All validate and estimate, and stand by to take over.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-worker
  namespace: moorage-system
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: worker}
      annotations:
        prometheus.io/port: "9090"
        prometheus.io/scrape: "true"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: worker}
      containers:
        - name: worker
          image: moorage:0.1.0
          args:
            - worker
            - --concurrency=2
          env:
            - name: MOORAGE_REDIS_URL
              valueFrom:
                secretKeyRef: {name: moorage-redis, key: url}
            - {name: MOORAGE_LOG_FORMAT, value: "json"}
            - {name: MOORAGE_MONITOR_HOST, value: "*"}
            - {name: MOORAGE_MONITOR_PORT, value: "9090"}
          ports:
            - {name: monitor, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            initialDelaySeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: monitor}
            timeoutSeconds: 8
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: moorage-worker
  namespace: moorage-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: worker}
