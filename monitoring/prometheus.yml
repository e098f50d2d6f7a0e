# A starting point for one box. docs/guides/service.md shows many.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: harstream  # The dashboard and the rules look for this name.
    authorization:  # A copy of the daemon's metrics-token. Without it, there is no activity and no drift.
      credentials_file: /etc/prometheus/harstream-token
    static_configs:
      - targets: ["127.0.0.1:9477"]
