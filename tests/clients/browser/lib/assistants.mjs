// The official MCP clients with their own OAuth code. Each knows nothing but the URL, and calls `open` for a browser.
// `run` connects and runs a command, and returns the revision, the result, and the tokens that the client then holds.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

export async function typescript({ url, mode, name, open }) {
  const listener = createServer((_, response) => response.end("You can close this tab."));
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const redirectUrl = `http://127.0.0.1:${listener.address().port}/callback`;
  const saved = {};
  const authProvider = {
    redirectUrl,
    clientMetadata: {
      client_name: name,
      redirect_uris: [redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      token_endpoint_auth_method: "none",
    },
    state: () => (saved.state = randomUUID()),
    clientInformation: () => saved.client,
    saveClientInformation: (client) => void (saved.client = client),
    tokens: () => saved.tokens,
    saveTokens: (tokens) => void (saved.tokens = tokens),
    codeVerifier: () => saved.verifier,
    saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
    discoveryState: () => saved.discovery,
    saveDiscoveryState: (discovery) => void (saved.discovery = discovery),
    redirectToAuthorization: (address) => void (saved.authorizationUrl = address.href),
    invalidateCredentials: (what) => void delete saved[what],
  };

  async function connect() {
    const client = new Client({ name, version: "0" }, mode === "auto" ? { versionNegotiation: { mode } } : {});
    const transport = new StreamableHTTPClientTransport(new URL(url), { authProvider });
    try {
      await client.connect(transport);
      return { client, transport };
    } catch (error) {
      if (!(error instanceof UnauthorizedError)) throw error;
    }
    const [[callback]] = await Promise.all([once(listener, "request"), open(saved.authorizationUrl, redirectUrl)]);
    const { searchParams } = new URL(callback.url, redirectUrl);
    assert.equal(searchParams.get("state"), saved.state);
    await transport.finishAuth(searchParams);
    return connect();
  }

  return {
    async run(input) {
      const { client, transport } = await connect();
      const { structuredContent: result } = await client.callTool({ name: "run_server_command", arguments: input });
      const revision = transport.protocolVersion;
      await client.close();
      return { revision, result, access: saved.tokens.access_token, refresh: saved.tokens.refresh_token };
    },
  };
}

/** It ends when this process does, which closes its input. */
export function python({ url, mode, name, open }) {
  const script = join(import.meta.dirname, "../../sign_in.py");
  const child = spawn(process.env.PYTHON, ["-B", script, url, mode, name], { stdio: ["pipe", "pipe", "inherit"] });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();

  async function ask(request) {
    child.stdin.write(`${JSON.stringify(request)}\n`);
    for (;;) {
      const { value, done } = await lines.next();
      assert.ok(!done, `${name} ended`);
      const message = JSON.parse(value);
      if (!message.open) return message;
      // Its flow starts at the listener to which it returns.
      await open(message.open, message.open);
    }
  }

  return { run: ask, revoke: async () => assert.deepEqual(await ask("revoke"), { revoked: true }) };
}
