{{- with .Values.watcher }}
{{- /* Unless told either way, it watches the members of the bridge and of the dispatcher, as those. */}}
{{- $withBridge := and (kindIs "invalid" .enabled) $.Values.bridge.enabled }}
{{- $dispatched := ternary $.Values.dispatcher.members list (and (kindIs "invalid" .enabled) $.Values.dispatcher.enabled) }}
{{- if or .enabled $withBridge $dispatched }}
{{- $args := list "watch" }}
{{- $secrets := ternary dict (dict "members" .secret) (not (or .karmada .members)) }}
{{- if .karmada }}
{{- $args = append $args "--karmada=/etc/moorage/members/karmada" }}
{{- else if $withBridge }}
{{- $args = append $args "--karmada=/etc/moorage/karmada/kubeconfig" }}
{{- $_ := set $secrets "karmada" $.Values.bridge.secret }}
{{- else if not (or .members $dispatched) }}
{{- fail "set watcher.karmada, or name at least one member in watcher.members" }}
{{- end }}
{{- range $dispatched }}
{{- if not (has . $.Values.watcher.members) }}
{{- $args = append $args (printf "--member=%s=/etc/moorage/dispatch/%s" . .) }}
{{- $_ := set $secrets "dispatch" $.Values.dispatcher.secret }}
{{- end }}
{{- end }}
{{- range .members }}
{{- $args = append $args (printf "--member=%s=/etc/moorage/members/%s" . .) }}
{{- end -}}
# Watchers, of which one leads each member. Each member has a --member below, and a kubeconfig
# in the Secret {{ .secret }}, which `moorage connect` writes. Or --karmada watches them all.
{{ include "moorage.role" (dict "root" $ "role" "watcher" "args" $args "replicas" .replicas "secrets" $secrets) }}
{{- end }}
{{- end }}
