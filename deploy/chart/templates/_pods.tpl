{{/* The labels of a component's pods. Selectors cannot change, so neither can these. */}}
{{- define "moorage.labels" -}}
{app.kubernetes.io/name: moorage, app.kubernetes.io/component: {{ . }}}
{{- end }}

{{/* What every pod's spec starts with. It takes `root`, the component's `values` and a `user`. */}}
{{- define "moorage.pod" -}}
automountServiceAccountToken: {{ hasKey .values "serviceAccountName" }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ .user }}
  fsGroup: {{ .user }}
  seccompProfile: {type: RuntimeDefault}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with pick .values "nodeSelector" "tolerations" "affinity" "priorityClassName" "serviceAccountName" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* What every container ends with. It takes the component's values. */}}
{{- define "moorage.container" -}}
resources:
  {{- toYaml .resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/*
A role's Deployment, with a disruption budget unless it runs alone. It takes `root`, `role`, `args`,
`replicas` (none where an autoscaler sets them) and `secrets`, each under its folder's name.
A role that has several Deployments also gives each a `component`.
*/}}
{{- define "moorage.role" -}}
{{- $values := get .root.Values .role }}
{{- $image := .root.Values.image }}
{{- $component := .component | default .role }}
{{- $labels := include "moorage.labels" $component }}
{{- $flower := eq .role "flower" }}
{{- $server := ternary "flower" "monitor" $flower }}
{{- $port := ternary 5555 9090 $flower }}
{{- $scraped := ternary dict (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9090") $flower }}
{{- $alone := eq (int .replicas) 1 -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage-{{ $component }}
  namespace: {{ .root.Release.Namespace }}
spec:
  {{- if hasKey . "replicas" }}
  replicas: {{ .replicas }}
  {{- end }}
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
      {{- with mergeOverwrite $scraped ($values.podAnnotations | default dict) }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "moorage.pod" (dict "root" .root "values" $values "user" 10001) | nindent 6 }}
      {{- if not $alone }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: {{ $component }}}
      {{- end }}
      containers:
        - name: {{ .role }}
          image: {{ $image.repository }}:{{ $image.tag | default .root.Chart.AppVersion }}
          args:
            {{- concat .args ($values.extraArgs | default list) | toYaml | nindent 12 }}
          env:
            - name: MOORAGE_REDIS_URL
              valueFrom:
                secretKeyRef: {name: {{ .root.Values.redis.secret }}, key: url}
            {{- range $name, $value := .root.Values.settings }}
            {{- /* Helm reads numbers as floats, and `quote` alone would write 1e+06. */}}
            - {name: {{ $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
            {{- end }}
            - {name: MOORAGE_{{ upper $server }}_HOST, value: "*"}
            - {name: MOORAGE_{{ upper $server }}_PORT, value: "{{ $port }}"}
            {{- if $flower }}
            - name: MOORAGE_FLOWER_LOGIN
              valueFrom:
                secretKeyRef: {name: {{ $values.secret }}, key: login}
            {{- end }}
            {{- with $values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: {{ $server }}, containerPort: {{ $port }}}
          livenessProbe:
            httpGet: {path: {{ ternary "/healthcheck" "/healthz" $flower }}, port: {{ $server }}}
            initialDelaySeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: {{ ternary "/healthcheck" "/readyz" $flower }}, port: {{ $server }}}
            timeoutSeconds: 8
          {{- include "moorage.container" $values | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- range $folder, $_ := .secrets }}
            - {name: {{ $folder }}, mountPath: /etc/moorage/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- with $values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- range $folder, $secret := .secrets }}
        - name: {{ $folder }}
          secret: {secretName: {{ $secret }}}
        {{- end }}
        {{- with $values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if not $alone }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: moorage-{{ $component }}
  namespace: {{ .root.Release.Namespace }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ $labels }}
{{- end }}
{{- end }}
