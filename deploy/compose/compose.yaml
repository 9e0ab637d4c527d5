# Starting it is described in docs/deployment.md. Every port is published on loopback only.
# To reload: docker compose exec monitor sh -c 'kill -HUP 1'
name: monitor

services:
  monitor:
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    restart: unless-stopped
    stop_grace_period: 30s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    environment:
      MONITOR_TOKEN: ${MONITOR_TOKEN:?set it to the output of openssl rand -hex 24}
    ports: ["127.0.0.1:9753:9753"]
    tmpfs: [/tmp]
    volumes:
      # A folder, since a mounted file keeps its old content when an editor replaces it.
      - ./monitor:/etc/monitor:ro
      - ${BUNDLE:?set it to the absolute path of a bundle}:/bundle:ro
      - ${IMAGES:?set it to the absolute path of the folder that images land in}:/images:ro
      - monitor:/var/lib/monitor

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=1y
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/health.rules.yml:/etc/prometheus/health.rules.yml:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/monitor.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/monitor.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/monitor.yml:ro
      - ../grafana/monitor.json:/etc/grafana/dashboards/monitor.json:ro
      - grafana:/var/lib/grafana

volumes: { monitor: {}, prometheus: {}, alertmanager: {}, grafana: {} }
