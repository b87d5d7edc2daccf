# Written from deploy/chart by scripts/render_manifests.py.
# Watchers, of which one leads each member. Each member has a --member below, and a kubeconfig
# in the Secret moorage-members, which `moorage connect` writes. Or --karmada watches them all.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-watcher
  namespace: moorage-system
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: watcher}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: watcher}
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
            matchLabels: {app.kubernetes.io/component: watcher}
      containers:
        - name: watcher
          image: moorage:0.1.0
          args:
            - watch
            - --member=member1=/etc/moorage/members/member1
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
            - {name: members, mountPath: /etc/moorage/members, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: members
          secret: {secretName: moorage-members}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: moorage-watcher
  namespace: moorage-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: watcher}
