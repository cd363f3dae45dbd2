# Prometheus alert rules. They expect each instance to be scraped directly, at least once a minute,
# under the job `holdfast`, and all the instances of a job to share one database.
groups:
  - name: holdfast
    rules:
      - alert: HoldfastDown
        expr: absent(up{job="holdfast"} == 1)
        for: 2m
        labels:
          severity: critical
          job: holdfast
        annotations:
          summary: No instance of holdfast can be scraped. Check the service and the scraper's token.

      - alert: HoldfastInstanceDown
        expr: up{job="holdfast"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      # `for` is longer than the rate window, so that a short failover or upgrade fires no alert.
      - alert: HoldfastDatabaseUnavailable
        expr: |
          sum by (job, instance) (
            rate(holdfast_database_errors_total{kind="unavailable"}[150s])
            or rate(holdfast_failures_total{reason="DATABASE_UNAVAILABLE"}[150s])
          ) > 0
        for: 4m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot use its database, so leases may expire."

      - record: instance:holdfast_internal_errors:sum
        expr: |
          sum by (job, instance) (
            holdfast_database_errors_total{kind="internal"} or holdfast_failures_total{reason="INTERNAL"}
          )

      # An error before the first scrape shows no increase, so a new series above zero counts too.
      - alert: HoldfastInternalError
        expr: |
          increase(instance:holdfast_internal_errors:sum[15m]) > 0
          or (
            instance:holdfast_internal_errors:sum > 0
            unless last_over_time(instance:holdfast_internal_errors:sum[1d] offset 15m)
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} had an internal error. See its log."

      - alert: HoldfastCallsFailing
        expr: |
          sum by (job, reason) (
            rate(holdfast_failures_total{reason!~"INTERNAL|DATABASE_UNAVAILABLE"}[5m])
          ) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Requests keep failing with 503 {{ $labels.reason }}.

      # This covers only refreshes, because a late refresh loses a lock, while an acquire may wait by design.
      - alert: HoldfastSlowRefreshes
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (
            rate(holdfast_request_duration_seconds_bucket{route=~".+/refresh"}[5m])
          )) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over 1% of refreshes on {{ $labels.instance }} take more than half a second.

      # A wait lasts at most 300 s and a retry resets the gauge, so this uses the gauge's recent maximum.
      - alert: HoldfastLongWaits
        expr: max by (job) (max_over_time(holdfast_longest_wait_seconds[5m])) > 60
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Feature requests keep waiting for over a minute. See `holdfast feature processes`.

      # Set the threshold above the duration of your longest job. Curation locks are excluded, because
      # holding one for days is normal.
      - alert: HoldfastFeatureHeldLong
        expr: max by (job) (holdfast_oldest_hold_seconds{family="feature"}) > 24 * 3600
        labels:
          severity: warning
        annotations:
          summary: A feature lock has been held for over a day. See `holdfast feature processes`.
