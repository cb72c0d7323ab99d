# For a Prometheus in the `monitoring` namespace, with a copy of the `goant` secret mounted at
# /etc/goant and permission to list the pods of the `goant` namespace.
global:
  scrape_interval: 10s

scrape_configs:
  - job_name: goant
    authorization:
      credentials_file: /etc/goant/api_token
    static_configs:
      - targets: ["goant.goant.svc:8000"]

  - job_name: ray
    authorization:
      credentials_file: /etc/goant/auth_token
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [goant]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: metrics
        action: keep
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: pod
