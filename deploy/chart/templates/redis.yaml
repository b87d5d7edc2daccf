{{- $redis := .Values.redis }}
{{- if $redis.bundled -}}
# One Redis with a password that syncs before it acknowledges.
# Scheduling pauses while it restarts.
# For failover, run Redis with Sentinel instead and put that URL in the Secret {{ $redis.secret }}.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
  namespace: {{ .Release.Namespace }}
spec:
  serviceName: redis
  replicas: 1
  selector:
    matchLabels: {{ include "moorage.labels" "redis" }}
  template:
    metadata:
      labels: {{ include "moorage.labels" "redis" }}
      {{- with $redis.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "moorage.pod" (dict "root" . "values" $redis "user" 999) | nindent 6 }}
      containers:
        - name: redis
          image: {{ $redis.image }}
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
                secretKeyRef: {name: {{ $redis.secret }}, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: redis}
          readinessProbe:
            exec: {command: [redis-cli, -e, ping]}
            periodSeconds: 2
          {{- include "moorage.container" $redis | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ $redis.storage }}}
        {{- with $redis.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
  namespace: {{ .Release.Namespace }}
spec:
  selector: {{ include "moorage.labels" "redis" }}
  ports:
    - {name: redis, port: 6379}
{{- end }}
