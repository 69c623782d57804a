# Langfuse takes OTLP over HTTP only and loads up to 20,000 spans of a trace. Of span events it
# shows only GenAI messages, so fragments would be sent for nothing.
budget:
  events: 4096
  fragments: 0
  reserve: 256
export:
  to: ${env:LANGFUSE_HOST:-https://cloud.langfuse.com}/api/public/otel/v1/traces
  protocol: http/protobuf
  headers:
    # printf '%s:%s' "$LANGFUSE_PUBLIC_KEY" "$LANGFUSE_SECRET_KEY" | base64 -w0
    Authorization: Basic ${env:LANGFUSE_AUTH}
    x-langfuse-ingestion-version: "4"
