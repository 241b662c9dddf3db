{{- define "masklight.name" -}}
{{ ternary .Release.Name (printf "%s-masklight" .Release.Name) (contains "masklight" .Release.Name) | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "masklight.labels" -}}
app.kubernetes.io/name: masklight
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "masklight.serverLabels" -}}
{{ include "masklight.labels" . }}
app.kubernetes.io/component: server
{{- end }}

{{- define "masklight.pod" -}}
automountServiceAccountToken: false
# A Service named masklight would set MASKLIGHT_PORT to a URL.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{- /* Takes the chart's context as `root`, and as `gpu` whether the container runs the model on one. */}}
{{- define "masklight.container" -}}
{{- $gpu := .gpu -}}
{{- with .root -}}
{{- if not (has .Values.device (list "cpu" "cuda")) }}{{ fail "device must be cpu or cuda" }}{{ end -}}
{{- $resources := deepCopy .Values.resources -}}
{{- if $gpu -}}
{{- $unchanged := eq (toJson $resources) `{"limits":{"cpu":"2","memory":"4Gi"},"requests":{"cpu":"2","memory":"2Gi"}}` -}}
{{- $resources = merge (ternary (deepCopy .Values.gpuResources) $resources $unchanged) (dict "limits" (dict "nvidia.com/gpu" 1)) -}}
{{- end -}}
name: masklight
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default (printf "%s-%s" .Chart.AppVersion .Values.device) | toString) | quote }}
resources: {{ toJson $resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
env:
  - {name: ORT_DISABLE_TELEMETRY, value: "1"}
  {{- if not (hasKey .Values.env "MASKLIGHT_MAX_MEMORY") }}
  - {name: MASKLIGHT_MAX_MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
  {{- end }}
  {{- if and (not $gpu) (eq .Values.device "cuda") }}
  - {name: NVIDIA_VISIBLE_DEVICES, value: void}  # or the image's own setting would claim every GPU of the node
  {{- end }}
  {{- range $name, $value := .Values.env }}
  - {name: {{ $name | quote }}, value: {{ toJson $value | trimAll "\"" | quote }}}
  {{- end }}
{{- end }}
{{- end }}

{{- define "masklight.modelVolume" -}}
{{- $claim := dict "persistentVolumeClaim" (dict "claimName" .Values.models.claimName "readOnly" true) -}}
{{ merge (dict "name" "models") (.Values.models.volume | default $claim) | toJson }}
{{- end }}
