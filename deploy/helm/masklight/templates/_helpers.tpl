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

{{- define "masklight.container" -}}
{{- if not (has .Values.device (list "cpu" "cuda")) }}{{ fail "device must be cpu or cuda" }}{{ end -}}
{{- $gpu := ternary (dict "limits" (dict "nvidia.com/gpu" 1)) dict (eq .Values.device "cuda") -}}
name: masklight
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default (printf "%s-%s" .Chart.AppVersion .Values.device) | toString) | quote }}
resources: {{ merge (deepCopy .Values.resources) $gpu | toJson }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
env:
  - {name: ORT_DISABLE_TELEMETRY, value: "1"}
  {{- range $name, $value := .Values.env }}
  - {name: {{ $name | quote }}, value: {{ toJson $value | trimAll "\"" | quote }}}
  {{- end }}
{{- end }}

{{- define "masklight.modelVolume" -}}
{{- $claim := dict "persistentVolumeClaim" (dict "claimName" .Values.models.claimName "readOnly" true) -}}
{{ merge (dict "name" "models") (.Values.models.volume | default $claim) | toJson }}
{{- end }}
