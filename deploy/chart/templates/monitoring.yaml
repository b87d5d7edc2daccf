{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: moorage
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $monitoring.labels }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: moorage}
  podMetricsEndpoints:
    - port: monitor
{{- end }}
{{- if $monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: moorage
  namespace: {{ .Release.Namespace }}
  labels: {{ toJson $monitoring.labels }}
spec:
  {{- .Files.Get "monitoring/alerts.yml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: moorage-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict "grafana_dashboard" "1") $monitoring.labels | toJson }}
data:
  moorage.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
