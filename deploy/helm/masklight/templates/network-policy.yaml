{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "masklight.name" . }}
spec:
  podSelector:
    matchLabels: {{- include "masklight.labels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # A rule with an empty list of sources would admit everyone, so it is left out.
  ingress:
    {{- with .Values.networkPolicy.clients }}
    - {from: {{ toJson . }}, ports: [{port: grpc}]}
    {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - {from: {{ toJson . }}, ports: [{port: metrics}]}
    {{- end }}
{{- end }}
