// A whole session through Microsoft's own client. test_protocol.py passes the launch and its lines.
const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const { command, launch, fma, store } = JSON.parse(process.argv[2]);
// DebugClient can start only a command of two words.
const adapter = spawn(command[0], [...command.slice(1), "dap"], { stdio: ["pipe", "pipe", "inherit"] });
const client = new DebugClient("", "", "ptx");
client.defaultTimeout = 300_000;
client.connect(adapter.stdout, adapter.stdin);

async function stopAfter(request, reason, line) {
  const [trace] = await Promise.all([client.assertStoppedLocation(reason, { path: launch.program, line }), request]);
  return trace.body.stackFrames[0].id;
}

async function valueOf(expression, frameId) {
  return (await client.evaluateRequest({ expression, frameId, context: "watch" })).body.result;
}

async function run() {
  const exit = once(adapter, "exit");
  await client.hitBreakpoint(launch, { path: launch.program, line: fma });
  const threadId = (await client.threadsRequest()).body.threads[0].id;

  let frameId = await stopAfter(client.nextRequest({ threadId }), "step", store);
  const { scopes } = (await client.scopesRequest({ frameId })).body;
  const { variablesReference } = scopes.find((scope) => scope.name === "Registers");
  const { variables } = (await client.variablesRequest({ variablesReference })).body;
  assert.equal(variables.find((variable) => variable.name === "%rd5").value, "y");
  await client.setVariableRequest({ variablesReference, name: "%r9", value: "42" });
  frameId = await stopAfter(client.stepBackRequest({ threadId }), "step", fma);
  assert.notEqual(await valueOf("%r9", frameId), "42.0");

  await client.setBreakpointsRequest({ source: { path: launch.program }, breakpoints: [] });
  const { dataId } = (await client.dataBreakpointInfoRequest({ name: "y[70]" })).body;
  await client.setDataBreakpointsRequest({ breakpoints: [{ dataId }] });
  frameId = await stopAfter(client.continueRequest({ threadId }), "data breakpoint", store);
  assert.deepEqual([await valueOf("y[70]", frameId), await valueOf("y[0]", frameId)], ["176.0", "42.0"]);
  await assert.rejects(valueOf("y[", frameId), /expression ends/);

  await stopAfter(client.reverseContinueRequest({ threadId }), "entry");
  await stopAfter(client.continueRequest({ threadId }), "data breakpoint", store);
  await Promise.all([client.waitForEvent("terminated"), client.continueRequest({ threadId })]);
  await client.disconnectRequest();
  assert.deepEqual(await exit, [0, null]);
}

run().then(
  () => process.exit(0),
  (error) => {
    console.error(error);
    adapter.kill();
    process.exit(1);
  },
);
