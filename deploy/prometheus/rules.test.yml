# promtool test rules rules.test.yml
rule_files: [health.rules.yml, relay.rules.yml]

tests:
  - name: a daemon that stays down pages, and a restart does not
    interval: 1m
    input_series:
      - { series: 'up{job="monitor", instance="a"}', values: "1 0 1 1 0 0 0 0" }
    alert_rule_test:
      - { eval_time: 1m, alertname: MonitorDown, exp_alerts: [] }
      - eval_time: 7m
        alertname: MonitorDown
        exp_alerts:
          - exp_labels: { severity: critical, job: monitor, instance: a }
            exp_annotations: &down
              summary: monitor does not answer, so nobody is watching accuracy

  - name: a daemon that is not scraped at all pages
    interval: 1m
    alert_rule_test:
      - eval_time: 3m
        alertname: MonitorDown
        exp_alerts:
          - { exp_labels: { severity: critical, job: monitor }, exp_annotations: *down }

  - name: faults that last
    interval: 1m
    input_series:
      - { series: monitor_ready, values: "0x30" }
      - { series: monitor_config_reload_ok, values: "0x30" }
      - { series: 'monitor_source_up{model="m", stream="down"}', values: "0x30" }
      - { series: 'monitor_source_up{model="m", stream="up"}', values: "1x30" }
      - { series: 'monitor_pending_notifications{channel="webhook:a"}', values: "1x30" }
      - { series: 'monitor_pending_notifications{channel="log"}', values: "0x30" }
      - { series: 'monitor_rejected_notifications_total{channel="webhook:b"}', values: "0 1x29" }
      - { series: 'monitor_rejected_notifications_total{channel="log"}', values: "0x30" }
      - { series: 'monitor_images_total{model="m", stream="s", outcome="lost"}', values: "0+5x30" }
      - { series: 'monitor_images_total{model="m", stream="t", outcome="lost"}', values: "0 9x29" }
    alert_rule_test:
      - { eval_time: 9m, alertname: MonitorNotReady, exp_alerts: [] }
      - eval_time: 25m
        alertname: MonitorNotReady
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "monitor is not ready, and /readyz says why" }
      - eval_time: 25m
        alertname: MonitorSourceDown
        exp_alerts:
          - exp_labels: { severity: warning, model: m, stream: down }
            exp_annotations: { summary: m/down cannot read its source }
      - eval_time: 25m
        alertname: MonitorNotificationsStuck
        exp_alerts:
          - exp_labels: { severity: critical, channel: "webhook:a" }
            exp_annotations: { summary: "alerts are not reaching webhook:a" }
      - eval_time: 25m
        alertname: MonitorNotificationsRejected
        exp_alerts:
          - exp_labels: { severity: critical, channel: "webhook:b" }
            exp_annotations: { summary: "webhook:b refused an alert, which is not sent again" }
      - eval_time: 25m
        alertname: MonitorLosingImages
        exp_alerts:
          - exp_labels: { severity: warning, model: m, stream: s, outcome: lost }
            exp_annotations: { summary: m/s drops images before they are scored }
      - eval_time: 25m
        alertname: MonitorReloadFailed
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: monitor runs on its old config, and the new one would stop it at a restart

  - name: an alert is passed on, lasts through a restart, and resolves
    interval: 1m
    input_series:
      - series: 'monitor_alert_firing{model="m", stream="s", rule="accuracy_drop"}'
        values: "0 1 stale _ 1 0"
    alert_rule_test:
      - { eval_time: 0m, alertname: MonitorAlert, exp_alerts: [] }
      - eval_time: 3m
        alertname: MonitorAlert
        exp_alerts:
          - exp_labels: { severity: critical, model: m, stream: s, rule: accuracy_drop }
            exp_annotations: { summary: accuracy_drop on m/s }
      - { eval_time: 5m, alertname: MonitorAlert, exp_alerts: [] }

  - name: unverified is passed on as a warning only, beside a critical alert
    interval: 1m
    input_series:
      - series: 'monitor_alert_firing{model="m", stream="s", rule="unverified"}'
        values: "0 1 stale _ 1 0"
      - series: 'monitor_alert_firing{model="m", stream="s", rule="out_of_range"}'
        values: "0 0 0 0 1 0"
    alert_rule_test:
      - { eval_time: 0m, alertname: MonitorAlert, exp_alerts: [] }
      - eval_time: 3m
        alertname: MonitorAlert
        exp_alerts:
          - &unverified
            exp_labels: { severity: warning, model: m, stream: s, rule: unverified }
            exp_annotations: { summary: unverified on m/s }
      - eval_time: 4m
        alertname: MonitorAlert
        exp_alerts:
          - *unverified
          - exp_labels: { severity: critical, model: m, stream: s, rule: out_of_range }
            exp_annotations: { summary: out_of_range on m/s }
      - { eval_time: 5m, alertname: MonitorAlert, exp_alerts: [] }

  - name: posts that keep being refused warn, and one burst or a sender's own fault does not
    interval: 1m
    input_series:
      - { series: 'monitor_refused_posts_total{reason="spool_full"}', values: "0+3x30" }
      - { series: 'monitor_refused_posts_total{reason="unavailable"}', values: "0x9 50x20" }
      - { series: 'monitor_refused_posts_total{reason="unfinished"}', values: "0+3x30" }
    alert_rule_test:
      - eval_time: 12m
        alertname: MonitorRefusingPosts
        exp_alerts: &full
          - exp_labels: { severity: warning, reason: spool_full }
            exp_annotations: { summary: monitor keeps refusing posted images (spool_full) }
      - { eval_time: 21m, alertname: MonitorRefusingPosts, exp_alerts: *full }

  - name: a stale estimate pages through a restart, unless no_data has, is longer, or is off
    interval: 1m
    input_series:
      - series: 'monitor_last_estimate_timestamp_seconds{model="m", stream="stale"}'
        values: "0x65 stale _ 0x22"
      - series: 'monitor_no_data_seconds{model="m", stream="stale"}'
        values: "3600x65 stale _ 3600x22"
      - series: 'monitor_alert_firing{model="m", stream="stale", rule="no_data"}'
        values: "0x65 stale _ 0x22"
      - series: 'monitor_last_estimate_timestamp_seconds{model="m", stream="fresh"}'
        values: "0+60x90"
      - series: 'monitor_no_data_seconds{model="m", stream="fresh"}'
        values: "3600x90"
      - series: 'monitor_alert_firing{model="m", stream="fresh", rule="no_data"}'
        values: "0x90"
      - series: 'monitor_last_estimate_timestamp_seconds{model="m", stream="told"}'
        values: "0x90"
      - series: 'monitor_no_data_seconds{model="m", stream="told"}'
        values: "3600x90"
      - series: 'monitor_alert_firing{model="m", stream="told", rule="no_data"}'
        values: "0x61 1x28"
      - series: 'monitor_last_estimate_timestamp_seconds{model="m", stream="daily"}'
        values: "0x90"
      - series: 'monitor_no_data_seconds{model="m", stream="daily"}'
        values: "172800x90"
      - series: 'monitor_alert_firing{model="m", stream="daily", rule="no_data"}'
        values: "0x90"
      - series: 'monitor_last_estimate_timestamp_seconds{model="m", stream="off"}'
        values: "0x90"
    alert_rule_test:
      - { eval_time: 65m, alertname: MonitorEstimateStale, exp_alerts: [] }
      - eval_time: 72m
        alertname: MonitorEstimateStale
        exp_alerts:
          - exp_labels: { severity: critical, model: m, stream: stale }
            exp_annotations: { summary: the estimate for m/stale is out of date }
