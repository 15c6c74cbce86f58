groups:
  - name: jinyi
    rules:
      - alert: JinyiDown
        expr: up{job="jinyi"} == 0 or absent(up{job="jinyi"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A replica does not answer, or there is none.

      - alert: JinyiEngineFailing
        expr: sum by (instance) (rate(jinyi_errors_total{code="engine_failed"}[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: Inference keeps failing. The log has the cause.

      # Probes are left out of each share: on a quiet service they are most of the requests.
      - alert: JinyiServerErrors
        expr: |
          sum(rate(jinyi_requests_total{route!~"/health|/ready|/metrics", status=~"5.."}[5m]))
            / sum(rate(jinyi_requests_total{route!~"/health|/ready|/metrics"}[5m])) > 0.01
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Over 1% of requests fail with a 5xx.

      - alert: JinyiOverloaded
        expr: |
          sum(rate(jinyi_requests_total{status="429"}[5m]))
            / sum(rate(jinyi_requests_total{route!~"/health|/ready|/metrics"}[5m])) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 1% of requests are refused with a 429. Add cores or replicas.

      - alert: JinyiSlow
        expr: |
          histogram_quantile(0.99,
            sum by (le) (rate(jinyi_request_seconds_bucket{route="/similarity"}[5m]))) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The p99 of /similarity is over 100 ms.

      - alert: JinyiScoreDrift
        expr: |
          abs(
            sum by (model) (rate(jinyi_score_sum[1h])) / sum by (model) (rate(jinyi_score_count[1h]))
            - sum by (model) (rate(jinyi_score_sum[7d])) / sum by (model) (rate(jinyi_score_count[7d]))
          ) > 0.15
          and sum by (model) (increase(jinyi_score_count[1h])) > 500
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The mean score is over 0.15 from the week's. The traffic or the model has changed.

      - alert: JinyiHandOverHigh
        expr: |
          sum(rate(jinyi_faq_decisions_total{decision="none"}[30m]))
            / sum(rate(jinyi_faq_decisions_total[30m])) > 0.5
          and sum(increase(jinyi_faq_decisions_total[30m])) > 50
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Over half of FAQ queries find no answer. Look for a topic that the FAQ lacks.
