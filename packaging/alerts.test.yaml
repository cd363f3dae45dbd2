# Run with `promtool test rules`. A case that queries `ALERTS` asserts that no alert has fired so far.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: the only instance restarts
    interval: 1m
    input_series:
      - series: up{job="holdfast", instance="a"}
        values: 1x10 0 0 1x50
      - series: up{job="other", instance="c"}
        values: 0x60
    promql_expr_test: &quiet
      - expr: count_over_time(ALERTS{alertstate="firing"}[2h])
        eval_time: 60m
        exp_samples: []

  - name: one instance of two is down
    interval: 1m
    input_series:
      - &up
        series: up{job="holdfast", instance="a"}
        values: 1x60
      - series: up{job="holdfast", instance="b"}
        values: 1 0x60
    alert_rule_test:
      - eval_time: 6m
        alertname: HoldfastInstanceDown
        exp_alerts:
          - exp_labels: {job: holdfast, instance: b, severity: warning}
            exp_annotations:
              summary: b cannot be scraped.
      - eval_time: 6m
        alertname: HoldfastDown
        exp_alerts: []

  - name: every instance is down
    interval: 1m
    input_series:
      - series: up{job="holdfast", instance="a"}
        values: 1 0x60
    alert_rule_test:
      - eval_time: 3m
        alertname: HoldfastDown
        exp_alerts:
          - exp_labels: {job: holdfast, severity: critical}
            exp_annotations:
              summary: No instance of holdfast can be scraped. Check the service and the scraper's token.

  - name: every instance is removed from service discovery
    interval: 1m
    input_series:
      - series: up{job="holdfast", instance="a"}
        values: 1 stale
      - series: up{job="other", instance="c"}
        values: 1x60
    alert_rule_test:
      - eval_time: 3m
        alertname: HoldfastDown
        exp_alerts:
          - exp_labels: {job: holdfast, severity: critical}
            exp_annotations:
              summary: No instance of holdfast can be scraped. Check the service and the scraper's token.

  - name: a short failover, and timeouts on row locks
    interval: 1m
    input_series:
      - *up
      - series: holdfast_database_errors_total{job="holdfast", instance="a", kind="unavailable"}
        values: 0x5 40 90x55
      - series: holdfast_failures_total{job="holdfast", instance="a", reason="DATABASE_UNAVAILABLE"}
        values: 0x5 400 900x55
      - series: holdfast_database_errors_total{job="holdfast", instance="a", kind="busy"}
        values: 0+50x60
    promql_expr_test: *quiet

  - name: the database stays unavailable, according to either counter
    interval: 1m
    input_series:
      - *up
      - series: holdfast_database_errors_total{job="holdfast", instance="a", kind="unavailable"}
        values: 0+30x60
      - series: holdfast_failures_total{job="holdfast", instance="b", reason="DATABASE_UNAVAILABLE"}
        values: 0+30x60
    alert_rule_test:
      - eval_time: 5m
        alertname: HoldfastDatabaseUnavailable
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: critical}
            exp_annotations:
              summary: a cannot use its database, so leases may expire.
          - exp_labels: {job: holdfast, instance: b, severity: critical}
            exp_annotations:
              summary: b cannot use its database, so leases may expire.
      - eval_time: 20m
        alertname: HoldfastCallsFailing
        exp_alerts: []

  - name: a start without errors
    interval: 1m
    input_series:
      - *up
      - series: holdfast_database_errors_total{job="holdfast", instance="a", kind="internal"}
        values: _x5 0x55
      - series: holdfast_failures_total{job="holdfast", instance="a", reason="INTERNAL"}
        values: _x5 0x55
    promql_expr_test: *quiet

  - name: the first error, in either counter
    interval: 1m
    input_series:
      - *up
      - series: holdfast_database_errors_total{job="holdfast", instance="a", kind="internal"}
        values: 0x19 1x40
      - series: holdfast_failures_total{job="holdfast", instance="a", reason="INTERNAL"}
        values: 0x60
      - series: holdfast_database_errors_total{job="holdfast", instance="b", kind="internal"}
        values: 0x60
      - series: holdfast_failures_total{job="holdfast", instance="b", reason="INTERNAL"}
        values: 0x19 1x40
    alert_rule_test:
      - eval_time: 20m
        alertname: HoldfastInternalError
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: warning}
            exp_annotations:
              summary: a had an internal error. See its log.
          - exp_labels: {job: holdfast, instance: b, severity: warning}
            exp_annotations:
              summary: b had an internal error. See its log.
      - eval_time: 36m
        alertname: HoldfastInternalError
        exp_alerts: []

  - name: the first error comes before the first scrape
    interval: 1m
    input_series:
      - *up
      - series: holdfast_failures_total{job="holdfast", instance="a", reason="INTERNAL"}
        values: _x20 1x40
    alert_rule_test:
      - eval_time: 20m
        alertname: HoldfastInternalError
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: warning}
            exp_annotations:
              summary: a had an internal error. See its log.
      - eval_time: 36m
        alertname: HoldfastInternalError
        exp_alerts: []

  - name: an old error does not fire again after missed scrapes or a restart
    interval: 1m
    input_series:
      - *up
      - series: holdfast_failures_total{job="holdfast", instance="a", reason="INTERNAL"}
        values: 0 1x19 stale _x19 1x9 0x10
    alert_rule_test:
      - eval_time: 42m
        alertname: HoldfastInternalError
        exp_alerts: []
      - eval_time: 53m
        alertname: HoldfastInternalError
        exp_alerts: []

  - name: one burst of rejected requests
    interval: 1m
    input_series:
      - *up
      - series: holdfast_failures_total{job="holdfast", instance="a", reason="OVERLOADED"}
        values: 0x5 500 900x55
    promql_expr_test: *quiet

  - name: requests keep failing
    interval: 1m
    input_series:
      - *up
      - series: holdfast_failures_total{job="holdfast", instance="a", reason="OVERLOADED"}
        values: 0+5x60
      - series: holdfast_failures_total{job="holdfast", instance="b", reason="OVERLOADED"}
        values: 0+5x60
      - series: holdfast_failures_total{job="holdfast", instance="a", reason="ISSUER_UNAVAILABLE"}
        values: 0+1x60
      - series: holdfast_failures_total{job="holdfast", instance="a", reason="INTERNAL"}
        values: 0+1x60
    alert_rule_test:
      - eval_time: 11m
        alertname: HoldfastCallsFailing
        exp_alerts:
          - exp_labels: {job: holdfast, reason: OVERLOADED, severity: warning}
            exp_annotations:
              summary: Requests keep failing with 503 OVERLOADED.
          - exp_labels: {job: holdfast, reason: ISSUER_UNAVAILABLE, severity: warning}
            exp_annotations:
              summary: Requests keep failing with 503 ISSUER_UNAVAILABLE.

  - name: acquires wait, and a single refresh is slow
    interval: 1m
    input_series:
      - *up
      - series: holdfast_request_duration_seconds_bucket{job="holdfast", instance="a", route="/v1/feature-locks", le="0.256"}
        values: 0x60
      - series: holdfast_request_duration_seconds_bucket{job="holdfast", instance="a", route="/v1/feature-locks", le="1.024"}
        values: 0x60
      - series: holdfast_request_duration_seconds_bucket{job="holdfast", instance="a", route="/v1/feature-locks", le="+Inf"}
        values: 0+100x60
      - series: holdfast_request_duration_seconds_bucket{job="holdfast", instance="a", route="/v1/feature-locks/refresh", le="0.256"}
        values: 0+1x60
      - series: holdfast_request_duration_seconds_bucket{job="holdfast", instance="a", route="/v1/feature-locks/refresh", le="1.024"}
        values: 0+1x60
      - series: holdfast_request_duration_seconds_bucket{job="holdfast", instance="a", route="/v1/feature-locks/refresh", le="+Inf"}
        values: 0+1x9 11+1x50
    promql_expr_test: *quiet

  - name: one refresh in twenty is slow
    interval: 1m
    input_series:
      - *up
      - series: holdfast_request_duration_seconds_bucket{job="holdfast", instance="a", route="/v1/feature-locks/refresh", le="0.256"}
        values: 0+95x60
      - series: holdfast_request_duration_seconds_bucket{job="holdfast", instance="a", route="/v1/feature-locks/refresh", le="1.024"}
        values: 0+100x60
      - series: holdfast_request_duration_seconds_bucket{job="holdfast", instance="a", route="/v1/feature-locks/refresh", le="+Inf"}
        values: 0+100x60
      - series: holdfast_request_duration_seconds_bucket{job="holdfast", instance="b", route="/v1/datasets/{id}/curation/lock/refresh", le="0.256"}
        values: 0+95x60
      - series: holdfast_request_duration_seconds_bucket{job="holdfast", instance="b", route="/v1/datasets/{id}/curation/lock/refresh", le="1.024"}
        values: 0+100x60
      - series: holdfast_request_duration_seconds_bucket{job="holdfast", instance="b", route="/v1/datasets/{id}/curation/lock/refresh", le="+Inf"}
        values: 0+100x60
    alert_rule_test:
      - eval_time: 11m
        alertname: HoldfastSlowRefreshes
        exp_alerts:
          - exp_labels: {job: holdfast, instance: a, severity: warning}
            exp_annotations:
              summary: Over 1% of refreshes on a take more than half a second.
          - exp_labels: {job: holdfast, instance: b, severity: warning}
            exp_annotations:
              summary: Over 1% of refreshes on b take more than half a second.

  - name: one wait reaches the maximum duration, and the others are short
    interval: 1m
    input_series:
      - *up
      - series: holdfast_longest_wait_seconds{job="holdfast", instance="a"}
        values: 0+60x5 0x55
      - series: holdfast_longest_wait_seconds{job="holdfast", instance="b"}
        values: 40x60
    promql_expr_test: *quiet

  - name: a waiter times out and retries, on one instance or another
    interval: 1m
    input_series:
      - *up
      - series: holdfast_longest_wait_seconds{job="holdfast", instance="a"}
        values: 30+60x4 0x4 30+60x4 0x4
      - series: holdfast_longest_wait_seconds{job="holdfast", instance="b"}
        values: 0x4 30+60x4 0x4 30+60x4
    alert_rule_test:
      - eval_time: 17m
        alertname: HoldfastLongWaits
        exp_alerts:
          - exp_labels: {job: holdfast, severity: warning}
            exp_annotations:
              summary: Feature requests keep waiting for over a minute. See `holdfast feature processes`.

  - name: a curation lock of a week, and a feature lock of 14 hours that two instances report
    interval: 1m
    input_series:
      - *up
      - series: holdfast_oldest_hold_seconds{job="holdfast", instance="a", family="curation"}
        values: 604800+60x60
      - series: holdfast_oldest_hold_seconds{job="holdfast", instance="a", family="feature"}
        values: 50400+60x60
      - series: holdfast_oldest_hold_seconds{job="holdfast", instance="b", family="feature"}
        values: 50400+60x60
    promql_expr_test: *quiet

  - name: a feature lock is held for over a day, and then released
    interval: 1m
    input_series:
      - *up
      - series: holdfast_oldest_hold_seconds{job="holdfast", instance="a", family="feature"}
        values: 86300+60x9 0x50
      - series: holdfast_oldest_hold_seconds{job="holdfast", instance="b", family="feature"}
        values: 86300+60x9 0x50
    alert_rule_test:
      - eval_time: 2m
        alertname: HoldfastFeatureHeldLong
        exp_alerts:
          - exp_labels: {job: holdfast, severity: warning}
            exp_annotations:
              summary: A feature lock has been held for over a day. See `holdfast feature processes`.
      - eval_time: 10m
        alertname: HoldfastFeatureHeldLong
        exp_alerts: []
