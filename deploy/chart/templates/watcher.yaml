{{- with .Values.watcher }}
{{- if .enabled }}
{{- $args := list "watch" }}
{{- if .karmada }}
{{- $args = append $args "--karmada=/etc/moorage/members/karmada" }}
{{- else if not .members }}
{{- fail "set watcher.karmada, or name at least one member in watcher.members" }}
{{- end }}
{{- range .members }}
{{- $args = append $args (printf "--member=%s=/etc/moorage/members/%s" . .) }}
{{- end -}}
# Watchers, of which one leads each member. Each member has a --member below, and a kubeconfig
# in the Secret {{ .secret }} for the account that member-rbac.yaml creates there.
# Or --karmada watches them all, under the account of karmada-watcher-rbac.yaml.
{{ include "moorage.role" (dict "root" $ "role" "watcher" "args" $args "replicas" .replicas "secrets" (dict "members" .secret)) }}
{{- end }}
{{- end }}
