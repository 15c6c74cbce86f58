# promtool test rules docker/prometheus/alerts.test.yml
# Each case lists every firing alert, so it also shows that the others stay quiet.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy service with a few errors, refusals and slow requests
    interval: 1m
    input_series:
      - { series: 'up{job="jinyi", instance="a"}', values: 1x20 0 1x50 }
      - { series: 'jinyi_errors_total{code="engine_failed", instance="a"}', values: 0x20 1x50 }
      - { series: 'jinyi_requests_total{route="/similarity", status="200"}', values: 0+1000x70 }
      - { series: 'jinyi_requests_total{route="/similarity", status="422"}', values: 0+100x70 }
      - { series: 'jinyi_requests_total{route="/similarity", status="429"}', values: 0+5x70 }
      - { series: 'jinyi_requests_total{route="/similarity", status="500"}', values: 0+5x70 }
      - { series: 'jinyi_request_seconds_bucket{route="/similarity", le="0.1"}', values: 0+995x70 }
      - { series: 'jinyi_request_seconds_bucket{route="/similarity", le="1"}', values: 0+1000x70 }
      - { series: 'jinyi_request_seconds_bucket{route="/similarity", le="+Inf"}', values: 0+1000x70 }
      - { series: 'jinyi_request_seconds_bucket{route="/similarity/batch", le="0.1"}', values: 0x70 }
      - { series: 'jinyi_request_seconds_bucket{route="/similarity/batch", le="1"}', values: 0+99x70 }
      - { series: 'jinyi_request_seconds_bucket{route="/similarity/batch", le="+Inf"}', values: 0+99x70 }
      - { series: 'jinyi_faq_decisions_total{decision="answer"}', values: 0+6x70 }
      - { series: 'jinyi_faq_decisions_total{decision="none"}', values: 0+4x70 }
    promql_expr_test:
      - { expr: 'max_over_time(ALERTS{alertstate="firing"}[70m])', eval_time: 70m, exp_samples: [] }

  - name: one replica of two is down
    interval: 1m
    input_series:
      - { series: 'up{job="jinyi", instance="a"}', values: 1x5 }
      - { series: 'up{job="jinyi", instance="b"}', values: 1 0x4 }
    promql_expr_test:
      - expr: &firing count by (alertname, instance, model) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: [{ labels: '{alertname="JinyiDown", instance="b"}', value: 1 }]

  - name: there is no replica
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: [{ labels: '{alertname="JinyiDown"}', value: 1 }]

  - name: the engine stays broken, and probes do not hide the failed requests
    interval: 1m
    input_series:
      - &up { series: 'up{job="jinyi", instance="a"}', values: 1x600 }
      - { series: 'jinyi_errors_total{code="engine_failed", instance="a"}', values: 0+1x15 }
      - { series: 'jinyi_requests_total{route="/similarity", status="503"}', values: 0+1x15 }
      - { series: 'jinyi_requests_total{route="/health", status="200"}', values: 0+200x15 }
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="JinyiEngineFailing", instance="a"}', value: 1 }
          - { labels: '{alertname="JinyiServerErrors"}', value: 1 }

  - name: the service is overloaded and slow
    interval: 1m
    input_series:
      - *up
      - { series: 'jinyi_requests_total{route="/similarity", status="200"}', values: 0+980x15 }
      - { series: 'jinyi_requests_total{route="/similarity", status="429"}', values: 0+20x15 }
      - { series: 'jinyi_request_seconds_bucket{route="/similarity", le="0.1"}', values: 0+980x15 }
      - { series: 'jinyi_request_seconds_bucket{route="/similarity", le="1"}', values: 0+1000x15 }
      - { series: 'jinyi_request_seconds_bucket{route="/similarity", le="+Inf"}', values: 0+1000x15 }
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="JinyiOverloaded"}', value: 1 }
          - { labels: '{alertname="JinyiSlow"}', value: 1 }

  - name: the mean score falls from 0.6 to 0.2, which counts only with enough pairs
    interval: 1m
    input_series:
      - *up
      - { series: 'jinyi_score_count{model="fallen"}', values: 0+100x600 }
      - { series: 'jinyi_score_sum{model="fallen"}', values: 0+60x450 27020+20x149 }
      - { series: 'jinyi_score_count{model="steady"}', values: 0+100x600 }
      - { series: 'jinyi_score_sum{model="steady"}', values: 0+60x600 }
      - { series: 'jinyi_score_count{model="seldom-used"}', values: 0+5x600 }
      - { series: 'jinyi_score_sum{model="seldom-used"}', values: 0+3x450 1351+1x149 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10h
        exp_samples: [{ labels: '{alertname="JinyiScoreDrift", model="fallen"}', value: 1 }]

  - name: most FAQ queries find no answer
    interval: 1m
    input_series:
      - *up
      - { series: 'jinyi_faq_decisions_total{decision="answer"}', values: 0+4x60 }
      - { series: 'jinyi_faq_decisions_total{decision="none"}', values: 0+6x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 1h
        exp_samples: [{ labels: '{alertname="JinyiHandOverHigh"}', value: 1 }]

  - name: a few unanswered queries at night
    interval: 1m
    input_series:
      - *up
      - { series: 'jinyi_faq_decisions_total{decision="none"}', values: 0+1x60 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1h, exp_samples: [] }
