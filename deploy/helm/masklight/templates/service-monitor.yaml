{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "masklight.name" . }}
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  selector:
    matchLabels: {{- include "masklight.serverLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      {{- if not .Values.insecure }}
      {{- $monitor := .Values.serviceMonitor }}
      scheme: https
      tlsConfig:
        serverName: {{ $monitor.serverName | default (include "masklight.name" .) | quote }}
        ca: {secret: {name: {{ .Values.tls.secretName | quote }}, key: {{ $monitor.caKey | quote }}}}
        {{- if .Values.tls.mutual }}
        cert: {secret: {name: {{ quote $monitor.secretName }}, key: tls.crt}}
        keySecret: {name: {{ quote $monitor.secretName }}, key: tls.key}
        {{- end }}
      {{- if .Values.tokenSecretName }}
      authorization: {credentials: {name: {{ quote $monitor.secretName }}, key: token}}
      {{- end }}
      {{- end }}
{{- end }}
