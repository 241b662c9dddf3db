apiVersion: v1
kind: Service
metadata:
  name: {{ include "masklight.name" . }}
  labels: {{- include "masklight.serverLabels" . | nindent 4 }}
spec:
  clusterIP: None  # clients get every pod's address, and spread their calls themselves
  selector: {{- include "masklight.serverLabels" . | nindent 4 }}
  ports:
    - {name: grpc, port: {{ .Values.port }}}
    - {name: metrics, port: {{ .Values.metricsPort }}}
