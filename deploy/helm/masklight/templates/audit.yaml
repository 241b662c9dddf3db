{{- if .Values.audit.enabled }}
{{- $audit := .Values.audit }}
{{- $data := printf "%s/data" .Values.mountRoot }}
{{- $out := printf "%s/%s" $data $audit.out }}
{{- range $step := ternary (list "shards" "merge") (list "shards") $audit.merge }}
{{- $endpointSecret := and (eq $step "shards") $.Values.models.endpointSecretName }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ printf "%s-%s-%s" (include "masklight.name" $) $audit.name $step }}
spec:
  {{- if eq $step "shards" }}
  completionMode: Indexed
  completions: {{ $audit.shards }}
  parallelism: {{ $audit.shards }}
  backoffLimitPerIndex: 5  # a shard that starts again resumes
  {{- else }}
  backoffLimit: 0
  {{- end }}
  template:
    metadata:
      labels: {{- include "masklight.labels" $ | nindent 8 }}
    spec:
      {{- include "masklight.pod" $ | nindent 6 }}
      restartPolicy: Never
      containers:
        - {{- include "masklight.container" (dict "root" $ "gpu" (and (eq $.Values.device "cuda") (eq $step "shards"))) | nindent 10 }}
            - name: SHARD
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
          args:
            {{- if eq $step "shards" }}
            - audit
            - {{ printf "%s/%s" $data $audit.images | quote }}
            - {{ printf "--model=%s/models/%s" $.Values.mountRoot $audit.model | quote }}
            - --device={{ $.Values.device }}
            - --shard=$(SHARD)/{{ $audit.shards }}
            {{- with $audit.regions }}
            - {{ printf "--regions=%s/%s" $data . | quote }}
            {{- end }}
            {{- range $audit.arguments }}
            - {{ quote . }}
            {{- end }}
            {{- else }}
            - merge
            - {{ quote $out }}
            {{- if $audit.failOnClutter }}
            - --fail-on-clutter
            {{- end }}
            {{- range $audit.mergeArguments }}
            - {{ quote . }}
            {{- end }}
            {{- end }}
            - {{ printf "--out=%s" $out | quote }}
          volumeMounts:
            - {name: models, mountPath: {{ $.Values.mountRoot }}/models, readOnly: true}
            - {name: data, mountPath: {{ $data }}}
            - {name: scratch, mountPath: /tmp}
            {{- if $endpointSecret }}
            - {name: endpoints, mountPath: {{ $.Values.mountRoot }}/endpoints, readOnly: true}
            {{- end }}
      volumes:
        - {{ include "masklight.modelVolume" $ }}
        - {name: data, persistentVolumeClaim: {claimName: {{ $audit.claimName | quote }}}}
        - {name: scratch, emptyDir: {}}
        {{- with $endpointSecret }}
        - {name: endpoints, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
        {{- end }}
{{- end }}
{{- end }}
