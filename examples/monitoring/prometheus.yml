# Prometheus scrapes a gateway's admin listener: prometheus --config.file prometheus.yml
global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: noren
    authorization: {credentials_file: admin-token}  # a file beside this one, with the admin token
    static_configs:
      - targets: ["127.0.0.1:8081"]
