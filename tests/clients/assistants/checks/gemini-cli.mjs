// The policy that Longarm prints for Gemini CLI must open Longarm's tools and nothing else.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { it } from "node:test";

import { server_id } from "../lib/longarm.mjs";
import { userWithToken } from "../lib/user.mjs";
import { lastResult } from "../programs/gemini-cli.mjs";

const OWN_RULE = `[[rule]]
mcpName = "longarm"
toolName = "get_server"
decision = "deny"
priority = 100`;

export function checkGeminiCli(gemini) {
  it("unattended, its own write_file stays refused and the person's own rules hold", async (test) => {
    const { home, model, startUnattended } = await userWithToken(test, gemini);
    const local = home.file("~/project/local");
    home.add("~/.gemini/policies/own.toml", OWN_RULE);
    await startUnattended();

    assert.match(lastResult(await model.send("write_file", { file_path: local, content: "x" })), /confirmation|denied/);
    assert.ok(!existsSync(local));
    assert.match(await model.call("get_server", { server_id }), gemini.refusal);
    assert.equal((await model.result("list_servers", {})).servers[0].name, "web-1");
    await model.finish();
  });
}
