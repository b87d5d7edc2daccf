{{- if .Values.flower.enabled -}}
# Flower, read-only. The Secret {{ .Values.flower.secret }} holds its login, as USER:PASSWORD.
{{ include "moorage.role" (dict "root" . "role" "flower" "args" (list "flower") "replicas" 1) }}
---
apiVersion: v1
kind: Service
metadata:
  name: flower
  namespace: {{ .Release.Namespace }}
spec:
  selector: {{ include "moorage.labels" "flower" }}
  ports:
    - {name: flower, port: 5555}
{{- end }}
