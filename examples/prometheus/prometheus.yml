# prometheus --config.file=prometheus.yml --web.listen-address=127.0.0.1:9090
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: streameval
    static_configs:
      - targets: ["127.0.0.1:8080"]
    # With a read token:
    # authorization:
    #   credentials_file: read-token
