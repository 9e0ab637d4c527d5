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

# One fault often fires all three of these rules. Any of their messages lists the classes that fell.
inhibit_rules:
  - source_matchers: ['alertname="accuracy_drop"']
    target_matchers: ['alertname=~"recall_drop|precision_drop"']
    equal: [service, model, stream]
  - source_matchers: ['alertname="recall_drop"']
    target_matchers: ['alertname="precision_drop"']
    equal: [service, model, stream]

receivers:
  # Until a receiver is filled in, alerts show only on Alertmanager's own page.
  - name: on-call
    # webhook_configs: [{ url: "https://alerts.example.com/monitor" }]
  - name: warnings
    # webhook_configs: [{ url: "https://alerts.example.com/monitor/warnings" }]
