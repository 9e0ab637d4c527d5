# For a Prometheus and an Alertmanager on the daemon's machine.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

scrape_configs:
  - job_name: monitor
    static_configs:
      - targets: ["127.0.0.1:9753"]

rule_files:
  - health.rules.yml
  # Leave this out if the daemon sends to Alertmanager itself, or people are paged twice.
  - relay.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]
