# A demo agent, a Collector, gapline and Jaeger, in that order.
# Run `docker compose up --build`, then open http://127.0.0.1:16686.
# Your own agent can send OTLP to 127.0.0.1:4317 (gRPC) or 127.0.0.1:4318 (HTTP).
services:
  agent:
    build: .
    command: [demo, "--to=http://collector:4318"]
    healthcheck:
      disable: true
    depends_on: [collector]

  collector:
    image: otel/opentelemetry-collector:0.165.0
    command: [--config=/etc/collector.yaml]
    environment:
      LISTEN_GRPC: 0.0.0.0:4317
      LISTEN_HTTP: 0.0.0.0:4318
      GAPLINE_URL: http://gapline:4317
    volumes:
      - ./config/collector/before-gapline.yaml:/etc/collector.yaml:ro
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    # Compose stops services in the reverse of this order, so each can drain into the next.
    depends_on:
      gapline:
        condition: service_healthy

  gapline:
    build: .
    environment:
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4317
      OTEL_EXPORTER_OTLP_PROTOCOL: grpc
    volumes:
      - gapline-state:/var/lib/gapline
    ports:
      - 127.0.0.1:13133:13133
    read_only: true
    cap_drop: [ALL]
    restart: on-failure
    stop_grace_period: 30s  # longer than gapline's drain_timeout
    depends_on: [jaeger]

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    command: [--config=/etc/jaeger.yaml]
    environment:
      LISTEN_GRPC: 0.0.0.0:4317
      LISTEN_UI: 0.0.0.0:16686
      LISTEN_QUERY_GRPC: 127.0.0.1:16685
    volumes:
      - ./config/jaeger/in-memory.yaml:/etc/jaeger.yaml:ro
    ports:
      - 127.0.0.1:16686:16686

volumes:
  gapline-state:
