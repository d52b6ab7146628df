// The TypeScript SDK with its defaults, under which it gives up on a call after 60 s.
import assert from "node:assert/strict";
import { join } from "node:path";
import { it } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ErrorCode } from "@modelcontextprotocol/sdk/types.js";

import { Home } from "../lib/home.mjs";
import { fileOnServer, newFileName, server_id, settingsWithNewToken } from "../lib/longarm.mjs";

async function printedEntry(client) {
  const { connect } = await settingsWithNewToken(client);
  return JSON.parse(connect[0].text).mcpServers.longarm;
}

/** Returns a function that calls a tool. */
async function connect(test, transport) {
  const client = new Client({ name: "checks", version: "0" });
  await client.connect(transport);
  test.after(() => client.close());
  // With the list, the SDK checks each result against its tool's schema.
  await client.listTools();
  return async (name, args) => {
    const result = await client.callTool({ name, arguments: args });
    assert.ok(!result.isError, JSON.stringify(result));
    return result.structuredContent;
  };
}

/** `sent` gains the method of each message. */
async function overHttp(sent = []) {
  const { url, headers } = await printedEntry("Cursor");
  const noting = (address, request) => {
    if (request.body) sent.push(JSON.parse(request.body).method);
    return fetch(address, request);
  };
  return new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers }, fetch: noting });
}

export function checkSdk() {
  it("a command of 63 s gives a job id before the SDK gives up, and runs once", async (test) => {
    const [call, runs] = [await connect(test, await overHttp()), newFileName()];

    const { job_id } = await call("run_server_command", { server_id, command: `echo ran >>${runs}; sleep 63` });
    const job = await call("get_job", { job_id, wait_seconds: 40 });

    assert.deepEqual([job.state, job.exit_code], ["finished", 0]);
    assert.equal(await fileOnServer(runs), "ran\n");
  });

  it("a retry after the SDK has timed out and cancelled joins the first run", async (test) => {
    const [sent, runs] = [[], newFileName()];
    const call = await connect(test, await overHttp(sent));
    const args = { server_id, command: `echo ran >>${runs}; sleep 100; echo finished`, timeout_seconds: 120 };

    await assert.rejects(call("run_server_command", args), { code: ErrorCode.RequestTimeout });
    await sleep(8000);
    assert.equal(sent.at(-1), "notifications/cancelled");
    const result = await call("run_server_command", args);

    assert.deepEqual([result.exit_code, result.stdout], [0, "finished\n"]);
    assert.equal(await fileOnServer(runs), "ran\n");
  });
}

export function checkBridge() {
  it("the settings for Claude Desktop run a command", async (test) => {
    const { command, args, env } = await printedEntry("Claude");
    const { environment } = new Home(test);
    // npx finds the pinned copy from here.
    const cwd = join(import.meta.dirname, "..");
    const call = await connect(
      test,
      new StdioClientTransport({ command, args, cwd, env: { ...environment, ...env }, stderr: "ignore" }),
    );

    const result = await call("run_server_command", { server_id, command: "echo $((6 * 7))" });

    assert.deepEqual([result.exit_code, result.stdout], [0, "42\n"]);
  });
}
