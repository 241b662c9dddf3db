{{- $root := .Values.mountRoot }}
{{- $secrets := dict }}
{{- if not .Values.insecure }}
{{- $_ := set $secrets "tls" (required "set tls.secretName, or insecure" .Values.tls.secretName) }}
{{- if or .Values.tokenSecretName (not .Values.tls.mutual) }}
{{- $_ := set $secrets "auth" (required "set tokenSecretName, tls.mutual or insecure" .Values.tokenSecretName) }}
{{- end }}
{{- end }}
{{- with .Values.models.endpointSecretName }}
{{- $_ := set $secrets "endpoints" . }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "masklight.name" . }}
  labels: {{- include "masklight.serverLabels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  {{- if eq .Values.device "cuda" }}
  # An old pod frees its GPU first, so a rollout needs no spare one.
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- end }}
  selector:
    matchLabels: {{- include "masklight.serverLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "masklight.serverLabels" . | nindent 8 }}
    spec:
      {{- include "masklight.pod" . | nindent 6 }}
      # The preStop sleep counts against this.
      terminationGracePeriodSeconds: {{ add .Values.graceSeconds 15 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "masklight.serverLabels" . | nindent 14 }}
      containers:
        - {{- include "masklight.container" (dict "root" . "gpu" (eq .Values.device "cuda")) | nindent 10 }}
          args:
            - serve
            - --models={{ $root }}/models
            - --host=0.0.0.0
            - --port={{ .Values.port }}
            - --metrics-port={{ .Values.metricsPort }}
            - --device={{ .Values.device }}
            - --grace-seconds={{ .Values.graceSeconds }}
            {{- if .Values.insecure }}
            - --insecure
            {{- else }}
            - --tls-cert={{ $root }}/tls/tls.crt
            - --tls-key={{ $root }}/tls/tls.key
            {{- if .Values.tls.mutual }}
            - --tls-client-ca={{ $root }}/tls/ca.crt
            {{- end }}
            {{- if $secrets.auth }}
            - --token-file={{ $root }}/auth/tokens
            {{- end }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: {{ .Values.port }}}
            - {name: metrics, containerPort: {{ .Values.metricsPort }}}
          # Over HTTP, because the kubelet's gRPC probes can't speak TLS.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            preStop:
              sleep: {seconds: 5}  # until the Service has dropped this pod
          volumeMounts:
            - {name: models, mountPath: {{ $root }}/models, readOnly: true}
            - {name: scratch, mountPath: /tmp}  # where a model is made int8
            {{- range $name, $_ := $secrets }}
            - {name: {{ $name }}, mountPath: {{ $root }}/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        - {{ include "masklight.modelVolume" . }}
        - {name: scratch, emptyDir: {}}
        {{- range $name, $secret := $secrets }}
        - {name: {{ $name }}, secret: {secretName: {{ $secret | quote }}, defaultMode: 0440}}
        {{- end }}
