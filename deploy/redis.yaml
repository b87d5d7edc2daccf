# Written from deploy/chart by scripts/render_manifests.py.
# One Redis with a password that syncs before it acknowledges.
# Scheduling pauses while it restarts.
# For failover, run Redis with Sentinel instead and put that URL in the Secret moorage-redis.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
  namespace: moorage-system
spec:
  serviceName: redis
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8
          # On standard input, the password stays out of the process list.
          command:
            - sh
            - -c
            - |
              exec redis-server - <<END
              requirepass "$REDISCLI_AUTH"
              appendonly yes
              appendfsync always
              maxmemory-policy noeviction
              END
          workingDir: /data
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: moorage-redis, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: redis}
          readinessProbe:
            exec: {command: [redis-cli, -e, ping]}
            periodSeconds: 2
          resources:
            requests:
              cpu: 500m
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
  namespace: moorage-system
spec:
  selector: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: redis}
  ports:
    - {name: redis, port: 6379}
