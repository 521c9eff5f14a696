# streameval decides whether a model has changed, with its false-alarm budget and seasons. These
# rules pass that on, and watch the service itself. rules_test.yml checks each of them.
groups:
  - name: streameval-models
    rules:
      - alert: ModelDegraded
        expr: streameval_verdict{state="degraded"} == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.monitor }}: the model's quality has fallen."

      - alert: ModelTrafficChanged
        expr: streameval_verdict{state="warning"} == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }}: its scores, volume or label rate have changed."

      # An example of a fixed floor. It fires only if the whole 95% interval is below it.
      - alert: ModelBarelyBeatsChance
        expr: streameval_metric_high{metric="roc_auc", status="final", by=""} < 0.6
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.monitor }}: the ROC AUC of {{ $labels.model }} is below 0.6."

  - name: streameval-service
    rules:
      - alert: StreamevalDown
        expr: up{job="streameval"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The service does not answer."

      - alert: StreamevalStoreFailing
        expr: streameval_store_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.monitor }}: events cannot be stored. See /healthz."

      - alert: StreamevalLosingEvents
        expr: >
          sum by (monitor) (rate(streameval_events_total{outcome=~"refused|late"}[10m]))
          > 0.01 * sum by (monitor) (rate(streameval_predictions_total[10m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }}: over 1% of events are refused or late."

      - alert: StreamevalOverloaded
        expr: sum(rate(streameval_http_requests_total{code="429"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Events come faster than they can be stored."

      - alert: StreamevalWebhookStuck
        expr: streameval_webhook_pending_alerts > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }}: the webhook is not taking alerts. See /healthz."

      - alert: StreamevalSourceDown
        expr: streameval_source_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.monitor }}: {{ $labels.source }} has a problem. See /healthz."
