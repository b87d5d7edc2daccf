{{- $bridge := .Values.bridge }}
{{- if $bridge.enabled }}
{{- range $index, $name := $bridge.schedulerNames }}
{{- $isDefault := eq $name "default-scheduler" }}
{{- $args := list "bridge" "--karmada=/etc/moorage/karmada/kubeconfig" (ternary "" (print "--scheduler-name=" $name) $isDefault) (ternary "--shadow" "" $bridge.shadow) | compact }}
{{- if $index }}
---
{{ end -}}
# The bridges of {{ $name }}, of which one leads. `moorage connect` writes their Secret.
# A shadow has --shadow, one replica, and the Secret moorage-shadow.
{{ include "moorage.role" (dict "root" $ "role" "bridge" "component" (ternary "bridge" (print "bridge-" $name) $isDefault) "args" $args "replicas" (ternary 1 $bridge.replicas $bridge.shadow) "secrets" (dict "karmada" $bridge.secret)) }}
{{- end }}
{{- end }}
