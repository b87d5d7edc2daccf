{{- with .Values.dispatcher }}
{{- if .enabled }}
{{- $args := list "dispatch" "--hub=/etc/moorage/hub/kubeconfig" }}
{{- range .members }}
{{- $args = append $args (printf "--member=%s=/etc/moorage/dispatch/%s" . .) }}
{{- else }}
{{- fail "name at least one member in dispatcher.members" }}
{{- end -}}
# Dispatchers, of which one leads. `moorage connect --hub` writes their two Secrets.
{{ include "moorage.role" (dict "root" $ "role" "dispatcher" "args" $args "replicas" .replicas "secrets" (dict "hub" .hubSecret "dispatch" .secret)) }}
{{- end }}
{{- end }}
