// An agent on the stock Node SDK that knows nothing of gapline. It prints what it did.
const { setTimeout: sleep } = require("node:timers/promises");
const { trace } = require("@opentelemetry/api");
const { NodeSDK } = require("@opentelemetry/sdk-node");

const TURNS = 200;
const CHUNKS = 10;

const sdk = new NodeSDK({ serviceName: "node-agent" });
sdk.start();
const tracer = trace.getTracer("agent");

const inSpan = (name, work) =>
  tracer.startActiveSpan(name, async (span) => {
    await work(span);
    span.end();
    return span;
  });

async function turn() {
  await inSpan("chat", (span) => {
    for (let index = 0; index < CHUNKS; index++) {
      span.addEvent("gen_ai.content.completion.chunk", { index });
    }
  });
  await inSpan("execute_tool search", () => sleep(1));
}

async function main() {
  // The pauses keep children inside the root: this SDK rounds start times to a millisecond.
  const root = await inSpan("invoke_agent", async () => {
    await sleep(10);
    for (let count = 0; count < TURNS; count++) await inSpan("turn", turn);
    await inSpan("final answer", () => {});
    await sleep(10);
  });
  await sdk.shutdown();
  const [seconds, nanoseconds] = root.duration;
  console.log(
    JSON.stringify({
      traceId: root.spanContext().traceId,
      microseconds: seconds * 1e6 + nanoseconds / 1e3,
      events: 2 + TURNS * (3 + CHUNKS),
    }),
  );
}

main();
