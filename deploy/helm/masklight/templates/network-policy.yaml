{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "masklight.name" . }}
spec:
  podSelector:
    matchLabels: {{- include "masklight.labels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # A rule with an empty list of peers would allow everyone, so it is left out.
  ingress:
    {{- with .Values.networkPolicy.clients }}
    - {from: {{ toJson . }}, ports: [{port: grpc}]}
    {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - {from: {{ toJson . }}, ports: [{port: metrics}]}
    {{- end }}
  {{- if .Values.networkPolicy.endpoints }}
  egress:
    {{- range .Values.networkPolicy.endpoints }}
    - {{ toJson . }}
    {{- end }}
    {{- with .Values.networkPolicy.dns }}
    - {to: {{ toJson . }}, ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]}
    {{- end }}
  {{- end }}
{{- end }}
