# docs/operations.md says what to do about each.
groups:
  - name: masklight
    rules:
      - alert: MasklightDown
        expr: absent(masklight_models > 0)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: No replica serves a model.}
      - alert: MasklightErrors
        expr: |
          sum(rate(masklight_calls_total{code=~"INTERNAL|FAILED_PRECONDITION|DEADLINE_EXCEEDED"}[5m]))
            / sum(rate(masklight_calls_total{code!="RESOURCE_EXHAUSTED"}[5m])) > 0.02
        for: 10m
        labels: {severity: critical}
        annotations: {summary: Over 2% of the admitted calls fail or run out of time.}
      - alert: MasklightRefusingCalls
        expr: |
          sum(rate(masklight_calls_total{code="RESOURCE_EXHAUSTED"}[5m])) / sum(rate(masklight_calls_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Over 5% of the calls are refused for overload.}
      - alert: MasklightSaturated
        expr: sum(rate(masklight_device_busy_seconds_total[5m])) / sum(masklight_device_workers) > 0.9
        for: 30m
        labels: {severity: warning}
        annotations: {summary: The workers are over 90% busy.}
      - alert: MasklightGpuUnused
        expr: masklight_gpu_unused == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: A replica runs on the CPU where CUDA was meant.}
      - alert: MasklightModelFailed
        expr: masklight_models_failed > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: A model file doesn't load.}
      - alert: MasklightEvidenceDrift
        expr: |
          (
            sum by (model) (increase(masklight_target_evidence_share_sum[1h]))
              / sum by (model) (increase(masklight_target_evidence_share_count[1h]))
          ) < 0.6 * (
            sum by (model) (increase(masklight_target_evidence_share_sum[7d] offset 1h))
              / sum by (model) (increase(masklight_target_evidence_share_count[7d] offset 1h))
          )
          and sum by (model) (increase(masklight_target_evidence_share_count[1h])) >= 50
        for: 30m
        labels: {severity: warning}
        annotations: {summary: A model's evidence on the target has fallen below 60% of the past week's.}
