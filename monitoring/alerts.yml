groups:
  - name: harstream
    rules:
      - alert: HarstreamDown
        expr: up{job="harstream"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: Check the box's power and network, then `systemctl status harstream`.

      - alert: HarstreamSensorDown
        expr: harstream_stream_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.stream }} on {{ $labels.instance }} delivers no usable data"
          description: "`harstream status` gives the reason."

      - alert: HarstreamDrift
        # Drift keeps its last value while a sensor is down, and that has an alert of its own.
        expr: harstream_drift > 0.5 and harstream_stream_up == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of what {{ $labels.stream }} on {{ $labels.instance }} sees is unfamiliar"
          description: If the sensor or the furniture has moved, run `harstream adapt`. If the activity is new, teach it.

      - alert: HarstreamJobFailed
        expr: increase(harstream_jobs_total{outcome="failed"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A job on {{ $labels.instance }} has failed"
          description: "`journalctl -u harstream` gives the reason."

      - alert: HarstreamSlow
        expr: histogram_quantile(0.99, rate(harstream_window_latency_seconds_bucket[5m])) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }} on {{ $labels.instance }} answers over 100 ms late"
          description: The box is overloaded or throttled. Give it fewer streams, or a longer hop.

      - alert: HarstreamSkipping
        # A skipped window never reaches the latency histogram.
        expr: rate(harstream_dropped_total{reason="late_window"}[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }} on {{ $labels.instance }} is skipping windows"
          description: The box is overloaded or throttled. Give it fewer streams, or a longer hop.

      - alert: HarstreamModelDamaged
        expr: harstream_model_fallback == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model }} on {{ $labels.instance }} needs attention"
          description: Its current version is damaged, or a backup was restored. `harstream status` says which, and what to do.
