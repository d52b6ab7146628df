// Longarm and an SSH host, which the Rust test that started this script sets up on request.
import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const answers = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

export async function ask(what, fields = {}) {
  process.stdout.write(`${JSON.stringify({ do: what, ...fields })}\n`);
  return JSON.parse((await answers.next()).value);
}

export async function eventually(what, attempt) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(50)) {
    const result = await attempt();
    if (result) return result;
  }
  assert.fail(`never happened: ${what}`);
}

export function linkIn(message) {
  const link = JSON.stringify(message).match(/http:\/\/[\d.:]+\/link\/\w+/);
  assert.ok(link, `no link in ${JSON.stringify(message)}`);
  return link[0];
}

/** `kind` is `longarm` or `cluster`. A flag whose value is empty is a switch. */
export async function start(flags = {}, kind = "longarm") {
  const { url, operatorUrl, operatorToken, printed } = await ask(`start_${kind}`, { flags });
  const post = (address, token, body) =>
    fetch(address, {
      method: "POST",
      headers: {
        authorization: `Bearer ${token}`,
        "content-type": "application/json",
        accept: "application/json, text/event-stream",
      },
      body: JSON.stringify(body),
    });

  async function operator(path, body = {}) {
    const response = await post(`${operatorUrl}/api/v1${path}`, operatorToken, body);
    assert.ok(response.ok, `${path}: ${await response.clone().text()}`);
    return response.json();
  }

  /** A tool's result as an assistant gets it from /mcp, or only the status of a refusal. */
  async function call(token, name, args = {}) {
    const request = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: args } };
    const response = await post(`${url}/mcp`, token, request);
    if (!response.ok) return { status: response.status };
    const message = JSON.parse((await response.text()).match(/^(?:data: ?)?(\{.*)$/m)[1]);
    return { status: 200, ...message.result };
  }

  async function account(name) {
    const made = await operator("/accounts", { name });
    const post = (path, body) => operator(`/accounts/${made.id}${path}`, body);
    return {
      ...made,
      post,
      token: (name) => post("/tokens", { name, scopes: ["servers:read", "servers:exec"] }),
      async signInLink(email) {
        const member = await post("/members", { email, role: "owner" });
        return linkIn(await post(`/members/${member.id}/sign-in-links`));
      },
      async server(name, port, tags = []) {
        await ask("run_at_console", { script: `echo '${made.management_key}' >>~/.ssh/authorized_keys` });
        return post("/servers", { name, host: "127.0.0.1", port, tags });
      },
    };
  }

  return {
    url,
    printed,
    operator,
    account,
    call,
    works: async (token) => {
      const result = await call(token, "list_servers");
      return result.status === 200 && !result.isError;
    },
    run: (token, server_id, command) => call(token, "run_server_command", { server_id, command }),
  };
}
