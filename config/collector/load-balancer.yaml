# A Collector that spreads traces over gapline replicas, each trace to one replica.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_GRPC:-127.0.0.1:4317}
      http:
        endpoint: ${env:LISTEN_HTTP:-127.0.0.1:4318}

processors:
  batch:

exporters:
  load_balancing:
    routing_key: traceID
    resolver:
      # A fixed list, so that a replica that restarts keeps its runs and their budgets.
      static:
        hostnames: ${env:GAPLINE_REPLICAS}  # such as [gapline-0:4317, gapline-1:4317]
    protocol:
      otlp:
        tls:
          insecure: true
        sending_queue:
          num_consumers: 1  # keeps each replica's requests in order
          block_on_overflow: true  # a full queue pushes back instead of dropping
        retry_on_failure:
          initial_interval: 1s
          max_interval: 5s
          max_elapsed_time: 0s  # wait for the replica, however long it takes

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [batch]
      exporters: [load_balancing]
