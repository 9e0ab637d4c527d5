# What a daemon cannot be relied on to say about itself.
groups:
  - name: monitor-health
    rules:
      - alert: MonitorDown
        expr: up{job="monitor"} == 0 or absent(up{job="monitor"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: monitor does not answer, so nobody is watching accuracy

      - alert: MonitorNotReady
        expr: monitor_ready == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: monitor is not ready, and /readyz says why

      - alert: MonitorSourceDown
        expr: monitor_source_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }}/{{ $labels.stream }} cannot read its source"

      - alert: MonitorNotificationsStuck
        expr: monitor_pending_notifications > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "alerts are not reaching {{ $labels.channel }}"

      - alert: MonitorNotificationsRejected
        expr: increase(monitor_rejected_notifications_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.channel }} refused an alert, which is not sent again"

      - alert: MonitorLosingImages
        expr: increase(monitor_images_total{outcome="lost"}[15m]) > 0
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.model }}/{{ $labels.stream }} drops images before they are scored"

      - alert: MonitorRefusingPosts
        # The wait is longer than the range, so one burst that senders retry their way out of passes.
        expr: increase(monitor_refused_posts_total{reason!="unfinished"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "monitor keeps refusing posted images ({{ $labels.reason }})"

      - alert: MonitorEstimateStale
        # For when the daemon's own no_data should have fired and has not. It uses that rule's
        # limit, which allows for long windows, and looks back so that restarts do not reset it.
        expr: |
          time() - last_over_time(monitor_last_estimate_timestamp_seconds[5m])
            > last_over_time(monitor_no_data_seconds[5m])
          unless ignoring (rule) last_over_time(monitor_alert_firing{rule="no_data"}[5m]) == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "the estimate for {{ $labels.model }}/{{ $labels.stream }} is out of date"

      - alert: MonitorReloadFailed
        expr: monitor_config_reload_ok == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: monitor runs on its old config, and the new one would stop it at a restart
