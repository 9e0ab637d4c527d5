route:
  receiver: on-call
  group_by: [alertname, model, stream]
  group_wait: 10s
  group_interval: 60s
  routes:
    # A warning, such as a request for labels, can wait for working hours.
    - matchers: ['severity="warning"']
      receiver: warnings
      repeat_interval: 24h

receivers:
  # Until a receiver is filled in, alerts show only on Alertmanager's own page.
  - name: on-call
    # webhook_configs: [{ url: "https://alerts.example.com/monitor" }]
  - name: warnings
    # webhook_configs: [{ url: "https://alerts.example.com/monitor/warnings" }]
