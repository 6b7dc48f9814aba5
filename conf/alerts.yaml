# Prometheus rules for hosts that set metrics.listen. They take the scrape job to be called stackprobe.
groups:
  - name: stackprobe
    rules:
      - alert: StackprobeDown
        expr: up{job="stackprobe"} == 0
        for: 5m
        annotations:
          summary: The service does not answer. See journalctl -u stackprobe.
      - alert: StackprobeNotCapturing
        expr: time() - stackprobe_last_aggregation_timestamp_seconds > 900
        for: 15m
        annotations:
          summary: The service runs, but has stopped taking samples from the kernel.
      - alert: StackprobeRestarting
        expr: changes(process_start_time_seconds{job="stackprobe"}[30m]) >= 3
        annotations:
          summary: The service keeps restarting.
      - alert: StackprobeLosingStacks
        expr: >
          sum without (cause) (rate(stackprobe_lost_weight_total[15m])) / rate(stackprobe_weight_total[15m]) > 0.01
        for: 15m
        annotations:
          summary: Over 1% of the weight has no stack. stackprobe status gives the cause.
      - alert: StackprobeCuttingStacks
        expr: >
          (sum without (cause) (rate(stackprobe_cut_weight_total[1h])) - rate(stackprobe_grafted_weight_total[1h]))
          / rate(stackprobe_weight_total[1h]) > 0.1
        for: 1h
        annotations:
          summary: Over 10% of the weight is truncated. stackprobe status gives the cause.
      - alert: StackprobeOverBudget
        expr: stackprobe_sampling_slowdown > 1
        for: 30m
        annotations:
          summary: The service samples less often, to stay within its CPU budget.
      - alert: StackprobeCannotWrite
        expr: increase(stackprobe_writer_failures_total[10m]) > 0 or increase(stackprobe_writer_skipped_total[10m]) > 0
        for: 10m
        annotations:
          summary: Profiles are not being written. The disk may be full or hung.
      - alert: StackprobeUploadsStuck
        expr: >
          (stackprobe_spool_uploads > 0 and increase(stackprobe_uploads_total[15m]) == 0)
          or (stackprobe_otlp_spool_uploads > 0 and increase(stackprobe_otlp_uploads_total[15m]) == 0)
        for: 15m
        annotations:
          summary: Uploads wait, and the server takes none.
      - alert: StackprobeDroppingUploads
        expr: >
          increase(stackprobe_uploads_dropped_total[30m]) > 0
          or increase(stackprobe_otlp_uploads_dropped_total[30m]) > 0
        annotations:
          summary: Uploads were refused, or the spool is full.
