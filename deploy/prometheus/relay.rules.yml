# Passes on the daemon's own alerts, for teams that page through Prometheus alone.
groups:
  - name: monitor-relay
    rules:
      - alert: MonitorAlert
        # It keeps its last state while the daemon restarts, so that a restart resolves nothing.
        expr: last_over_time(monitor_alert_firing{rule!~"unverified"}[10m]) == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.rule }} on {{ $labels.model }}/{{ $labels.stream }}"

      - alert: MonitorAlert
        expr: last_over_time(monitor_alert_firing{rule=~"unverified"}[10m]) == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.rule }} on {{ $labels.model }}/{{ $labels.stream }}"
