{{- $worker := .Values.worker }}
{{- $role := dict "root" . "role" "worker" "args" (list "worker" (print "--concurrency=" $worker.concurrency)) }}
{{- if not $worker.autoscaling.enabled }}
{{- $_ := set $role "replicas" $worker.replicas }}
{{- end -}}
# The workers. One is elected to decide. All validate and estimate, and stand by to take over.
{{ include "moorage.role" $role }}
{{- if $worker.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: moorage-worker
  namespace: {{ .Release.Namespace }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: moorage-worker}
  minReplicas: {{ $worker.replicas }}
  maxReplicas: {{ $worker.autoscaling.maxReplicas }}
  metrics:
    - type: External
      external:
        metric: {name: {{ quote $worker.autoscaling.metric }}}
        target: {type: AverageValue, averageValue: "{{ int $worker.autoscaling.backlogPerWorker }}"}
{{- end }}
