# Codex CLI writes about six spans for each streamed delta, and records a tool's result as a span
# event. The default budget would be spent within the first two turns.
budget:
  overrides:
    - scope: "codex*"
      events: 3072
      fragments: 64
      # Half of the reserve goes to what `keep` names: enough for about 100 tool calls and their
      # model turns. Raise both figures together for longer sessions.
      reserve: 2560
rules:
  keep:
    - {applies_to: events, scope: "codex*", attribute: event.name, value: "codex.tool_*"}
    - {applies_to: spans, scope: "codex*", name: codex.sampling}
    - {applies_to: spans, scope: "codex*", attribute: gen_ai.usage.input_tokens}
