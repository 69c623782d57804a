# Tempo discards whatever comes after a trace's first 5 MB, and the root and the answer come last.
# The margin is for later receipts, and for ancestors that must leave whatever they weigh.
budget:
  bytes: 4800kB
export:
  to: ${env:TEMPO_URL:-http://tempo:4317}
  # headers: {X-Scope-OrgID: "${env:TEMPO_TENANT}"}
