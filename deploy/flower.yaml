# Written from deploy/chart by scripts/render_manifests.py.
# Flower, read-only. The Secret moorage-flower holds its login, as USER:PASSWORD.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-flower
  namespace: moorage-system
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: flower}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: flower}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: flower
          image: moorage:0.1.0
          args:
            - flower
          env:
            - name: MOORAGE_REDIS_URL
              valueFrom:
                secretKeyRef: {name: moorage-redis, key: url}
            - {name: MOORAGE_LOG_FORMAT, value: "json"}
            - {name: MOORAGE_FLOWER_HOST, value: "*"}
            - {name: MOORAGE_FLOWER_PORT, value: "5555"}
            - name: MOORAGE_FLOWER_LOGIN
              valueFrom:
                secretKeyRef: {name: moorage-flower, key: login}
          ports:
            - {name: flower, containerPort: 5555}
          livenessProbe:
            httpGet: {path: /healthcheck, port: flower}
            initialDelaySeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthcheck, port: flower}
            timeoutSeconds: 8
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: flower
  namespace: moorage-system
spec:
  selector: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: flower}
  ports:
    - {name: flower, port: 5555}
