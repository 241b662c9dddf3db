# promtool test rules alerts.test.yml. The first hours are healthy, and then each thing goes wrong.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'masklight_models', values: "1x180 0x120"}
      - {series: 'masklight_models_failed', values: "0x180 1x120"}
      - {series: 'masklight_gpu_unused', values: "0x180 1x120"}
      - {series: 'masklight_calls_total{code="OK"}', values: "0+100x301"}
      - {series: 'masklight_calls_total{code="INVALID_ARGUMENT"}', values: "0+20x301"}
      - {series: 'masklight_calls_total{code="INTERNAL"}', values: "0+1x180 190+10x120"}
      - {series: 'masklight_calls_total{code="RESOURCE_EXHAUSTED"}', values: "0+2x180 380+20x120"}
      - {series: 'masklight_device_workers', values: "2x301"}
      - {series: 'masklight_device_busy_seconds_total', values: "0+90x180 16315+115x120"}
      - {series: 'masklight_target_evidence_share_count{model="drifting"}', values: "0+10x301"}
      - {series: 'masklight_target_evidence_share_sum{model="drifting"}', values: "0+4x180 721+1x120"}
      - {series: 'masklight_target_evidence_share_count{model="steady"}', values: "0+10x301"}
      - {series: 'masklight_target_evidence_share_sum{model="steady"}', values: "0+1x301"}
      - {series: 'masklight_target_evidence_share_count{model="rarely used"}', values: "0+0.5x301"}
      - {series: 'masklight_target_evidence_share_sum{model="rarely used"}', values: "0+0.2x180 36x120"}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 179m, exp_samples: []}
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 280m
        exp_samples:
          - {labels: '{alertname="MasklightDown"}', value: 1}
          - {labels: '{alertname="MasklightErrors"}', value: 1}
          - {labels: '{alertname="MasklightRefusingCalls"}', value: 1}
          - {labels: '{alertname="MasklightSaturated"}', value: 1}
          - {labels: '{alertname="MasklightGpuUnused"}', value: 1}
          - {labels: '{alertname="MasklightModelFailed"}', value: 1}
          - {labels: '{alertname="MasklightEvidenceDrift", model="drifting"}', value: 1}
