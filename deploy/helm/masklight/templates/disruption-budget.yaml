apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "masklight.name" . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "masklight.serverLabels" . | nindent 6 }}
