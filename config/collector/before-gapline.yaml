# A Collector that hands traces to one gapline.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_GRPC:-127.0.0.1:4317}
      http:
        endpoint: ${env:LISTEN_HTTP:-127.0.0.1:4318}

processors:
  # Span metrics and tail sampling belong in this Collector, where traces are still whole.
  batch:

exporters:
  otlp_grpc: &gapline
    endpoint: ${env:GAPLINE_URL}  # such as http://gapline:4317, or port 4318 for otlp_http
    tls:
      insecure: true  # remove this for https://
    sending_queue:
      # With the default of 10, requests overtake each other and gapline numbers them as they land.
      num_consumers: 1
  otlp_http: *gapline

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [batch]
      exporters: [otlp_grpc]  # or otlp_http
