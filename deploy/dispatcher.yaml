# Written from deploy/chart by scripts/render_manifests.py.
# Dispatchers, of which one leads. `moorage connect --hub` writes their two Secrets.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-dispatcher
  namespace: moorage-system
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: dispatcher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: dispatcher}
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
            matchLabels: {app.kubernetes.io/component: dispatcher}
      containers:
        - name: dispatcher
          image: moorage:0.1.0
          args:
            - dispatch
            - --hub=/etc/moorage/hub/kubeconfig
            - --member=member1=/etc/moorage/dispatch/member1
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
              cpu: 250m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: dispatch, mountPath: /etc/moorage/dispatch, readOnly: true}
            - {name: hub, mountPath: /etc/moorage/hub, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: dispatch
          secret: {secretName: moorage-dispatch}
        - name: hub
          secret: {secretName: moorage-hub}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: moorage-dispatcher
  namespace: moorage-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: dispatcher}
