{{- with .Values.watcher }}
{{- if .enabled }}
{{- $args := list "watch" }}
{{- range .members }}
{{- $args = append $args (printf "--member=%s=/etc/moorage/members/%s" . .) }}
{{- else }}
{{- fail "watcher.members: name at least one member to watch" }}
{{- end -}}
# Watchers, of which one leads each member. Each member has a --member below, and a kubeconfig
# in the Secret {{ .secret }} for the account that member-rbac.yaml creates there.
{{ include "moorage.role" (dict "root" $ "role" "watcher" "args" $args "replicas" .replicas "secrets" (dict "members" .secret)) }}
{{- end }}
{{- end }}
