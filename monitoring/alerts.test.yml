# promtool test rules monitoring/alerts.test.yml
rule_files:
  - alerts.yml

tests:
  - name: a box that stops answering, but not another job
    interval: 1m
    input_series:
      - {series: 'up{instance="box", job="harstream"}', values: 1x4 0x10}
      - {series: 'up{instance="box", job="node"}', values: 0x15}
    alert_rule_test:
      - {alertname: HarstreamDown, eval_time: 6m, exp_alerts: []}
      - alertname: HarstreamDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, instance: box, job: harstream}
            exp_annotations:
              summary: box does not answer
              description: Check the box's power and network, then `systemctl status harstream`.

  - name: a sensor that stays down, but not one that blinks
    interval: 1m
    input_series:
      - {series: 'harstream_stream_up{instance="box", stream="hall"}', values: 1x4 0x5 1x5}
      - {series: 'harstream_stream_up{instance="box", stream="wrist"}', values: 1x6 0 0 1x8}
    alert_rule_test:
      - {alertname: HarstreamSensorDown, eval_time: 6m, exp_alerts: []}
      - alertname: HarstreamSensorDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, instance: box, stream: hall}
            exp_annotations:
              summary: hall on box delivers no usable data
              description: "`harstream status` gives the reason."
      - {alertname: HarstreamSensorDown, eval_time: 12m, exp_alerts: []}

  - name: lasting drift, but not passing drift or a dead sensor's
    interval: 1m
    input_series:
      - {series: 'harstream_drift{instance="box", stream="hall"}', values: 0.8x40}
      - {series: 'harstream_drift{instance="box", stream="wrist"}', values: 0.8x20 0.1x20}
      - {series: 'harstream_drift{instance="box", stream="dead"}', values: 0.8x40}
      - {series: 'harstream_stream_up{instance="box", stream="hall"}', values: 1x40}
      - {series: 'harstream_stream_up{instance="box", stream="wrist"}', values: 1x40}
      - {series: 'harstream_stream_up{instance="box", stream="dead"}', values: 0x40}
    alert_rule_test:
      - {alertname: HarstreamDrift, eval_time: 25m, exp_alerts: []}
      - alertname: HarstreamDrift
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: box, stream: hall}
            exp_annotations:
              summary: 80% of what hall on box sees is unfamiliar
              description: If the sensor or the furniture has moved, run `harstream adapt`. If the activity is new, teach it.

  - name: a failed job, but not a rejected lesson or a restart
    interval: 1m
    input_series:
      - {series: 'harstream_jobs_total{instance="box", outcome="failed"}', values: 0x5 1x20 0x10}
      - {series: 'harstream_jobs_total{instance="box", outcome="rejected"}', values: 0+1x40}
    alert_rule_test:
      - {alertname: HarstreamJobFailed, eval_time: 5m, exp_alerts: []}
      - alertname: HarstreamJobFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: box, outcome: failed}
            exp_annotations:
              summary: A job on box has failed
              description: "`journalctl -u harstream` gives the reason."
      - {alertname: HarstreamJobFailed, eval_time: 30m, exp_alerts: []}

  - name: a tenth of the windows late, but not a thousandth
    interval: 1m
    input_series:
      - {series: 'harstream_window_latency_seconds_bucket{instance="box", stream="hall", le="0.1"}', values: 0+900x20}
      - {series: 'harstream_window_latency_seconds_bucket{instance="box", stream="hall", le="0.25"}', values: 0+1000x20}
      - {series: 'harstream_window_latency_seconds_bucket{instance="box", stream="hall", le="+Inf"}', values: 0+1000x20}
      - {series: 'harstream_window_latency_seconds_bucket{instance="box", stream="wrist", le="0.1"}', values: 0+999x20}
      - {series: 'harstream_window_latency_seconds_bucket{instance="box", stream="wrist", le="0.25"}', values: 0+1000x20}
      - {series: 'harstream_window_latency_seconds_bucket{instance="box", stream="wrist", le="+Inf"}', values: 0+1000x20}
    alert_rule_test:
      - {alertname: HarstreamSlow, eval_time: 5m, exp_alerts: []}
      - alertname: HarstreamSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: box, stream: hall}
            exp_annotations:
              summary: hall on box answers over 100 ms late
              description: The box is overloaded or throttled. Give it fewer streams, or a longer hop.

  - name: steady skipping, but not one hiccup or damaged packets
    interval: 1m
    input_series:
      - {series: 'harstream_dropped_total{instance="box", stream="hall", reason="late_window"}', values: 0+9x20}
      - {series: 'harstream_dropped_total{instance="box", stream="wrist", reason="late_window"}', values: 0x2 4x18}
      - {series: 'harstream_dropped_total{instance="box", stream="wrist", reason="damaged"}', values: 0+9x20}
    alert_rule_test:
      - {alertname: HarstreamSkipping, eval_time: 5m, exp_alerts: []}
      - alertname: HarstreamSkipping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: box, stream: hall, reason: late_window}
            exp_annotations:
              summary: hall on box is skipping windows
              description: The box is overloaded or throttled. Give it fewer streams, or a longer hop.

  - name: a model that has fallen back
    interval: 1m
    input_series:
      - {series: 'harstream_model_fallback{instance="box", model="hall"}', values: 0 0 1 1}
    alert_rule_test:
      - {alertname: HarstreamModelDamaged, eval_time: 1m, exp_alerts: []}
      - alertname: HarstreamModelDamaged
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: box, model: hall}
            exp_annotations:
              summary: hall on box needs attention
              description: Its current version is damaged, or a backup was restored. `harstream status` says which, and what to do.
