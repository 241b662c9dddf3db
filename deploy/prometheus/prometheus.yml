global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: masklight
    static_configs:
      - targets: ["masklight:9464"]
