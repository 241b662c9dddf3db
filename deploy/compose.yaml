# MODELS=/path/to/models docker compose -f deploy/compose.yaml up
# For one machine: every port is published on loopback only.
name: masklight
services:
  masklight:
    build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}
    environment: {MASKLIGHT_INSECURE: "true"}
    ports: ["127.0.0.1:50051:50051"]
    volumes: ["${MODELS:?set MODELS to the folder of .onnx files}:/models:ro"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    stop_grace_period: 70s
    restart: unless-stopped
  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]
  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/masklight/dashboard.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/dashboard.json:/etc/masklight/dashboard.json:ro
