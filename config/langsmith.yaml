# LangSmith refuses a trace's spans beyond 25,000, and drops those whose parent never comes. Of span
# events it maps only GenAI messages and the first exception, so fragments would be sent for nothing.
budget:
  events: 4096
  fragments: 0
  reserve: 256
export:
  to: ${env:LANGSMITH_ENDPOINT:-https://api.smith.langchain.com}/otel/v1/traces
  protocol: http/protobuf
  headers:
    x-api-key: ${env:LANGSMITH_API_KEY}
    Langsmith-Project: ${env:LANGSMITH_PROJECT:-default}
