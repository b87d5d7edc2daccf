{{- with .Values.bridge }}
{{- if .enabled }}
{{- $args := list "bridge" "--karmada=/etc/moorage/karmada/kubeconfig" (ternary "--shadow" "" .shadow) | compact -}}
# Bridges, of which one leads. The Secret {{ .secret }} holds, under the key `kubeconfig`,
# a kubeconfig for the account that bridge-rbac.yaml creates in Karmada's API server.
# A shadow has --shadow, one replica, and the account of bridge-shadow-rbac.yaml.
{{ include "moorage.role" (dict "root" $ "role" "bridge" "args" $args "replicas" (ternary 1 .replicas .shadow) "secrets" (dict "karmada" .secret)) }}
{{- end }}
{{- end }}
