// Every check, against the Longarm in STAGE. Clients run side by side, since most of the time goes in waiting.
import assert from "node:assert/strict";
import { describe } from "node:test";

import { checkCodex } from "./checks/codex.mjs";
import { checkEveryProgram } from "./checks/every-program.mjs";
import { checkGeminiCli } from "./checks/gemini-cli.mjs";
import { checkBridge, checkSdk } from "./checks/sdk.mjs";
import claudeCode from "./programs/claude-code.mjs";
import codex from "./programs/codex.mjs";
import geminiCli from "./programs/gemini-cli.mjs";
import opencode from "./programs/opencode.mjs";

const clients = {
  "TypeScript SDK": checkSdk,
  "mcp-remote": checkBridge,
  "Claude Code": () => checkEveryProgram(claudeCode),
  Codex: () => checkEveryProgram(codex, checkCodex),
  "Gemini CLI": () => checkEveryProgram(geminiCli, checkGeminiCli),
  opencode: () => checkEveryProgram(opencode),
};

const { CLIENT } = process.env;
assert.ok(!CLIENT || CLIENT in clients, `CLIENT must be one of: ${Object.keys(clients).join(", ")}`);

describe("clients", { concurrency: true, timeout: 600_000 }, () => {
  for (const name of CLIENT ? [CLIENT] : Object.keys(clients)) describe(name, clients[name]);
});
