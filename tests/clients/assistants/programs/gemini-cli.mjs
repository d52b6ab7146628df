// Gemini CLI, which speaks the Gemini API.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { sendEvents } from "../lib/model.mjs";

function reply(part) {
  return { candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] };
}

export default {
  name: "Gemini CLI",
  headless: "gemini -p go",
  // It hides the tools that it would refuse.
  refusal: /Tool "mcp_longarm_\w+" not found/,

  useModel(home, url) {
    Object.assign(home.environment, {
      GOOGLE_GEMINI_BASE_URL: url,
      GEMINI_API_KEY: "dummy",
      // With no model named, it first asks a small one to choose.
      GEMINI_MODEL: "gemini-2.5-pro",
      GEMINI_CLI_TRUST_WORKSPACE: "true",
      // It opens no browser without one.
      DISPLAY: ":99",
    });
    home.add("~/.gemini/settings.json", JSON.stringify({ security: { auth: { selectedType: "gemini-api-key" } } }));
  },

  isConversation: ({ path }) => path.includes(":streamGenerateContent"),
  answerAside: ({ response }) => response.writeHead(404).end(),
  sendText: (response, text) => sendEvents(response, [reply({ text })]),
  sendCall: (response, { id, name, input }) =>
    sendEvents(response, [reply({ functionCall: { id, name, args: input } })]),

  async call(model, tool, args) {
    return lastResult(await model.send(`mcp_longarm_${tool}`, args));
  },

  async signIn(home, step, consent) {
    assert.equal(step.instruction, "Start gemini, and type:");
    const gemini = home.start("gemini", { terminal: true });
    await gemini.shows(/Type your message/);
    gemini.type(step.text);
    await gemini.shows(new RegExp(step.text));
    // A return straight after other keys counts as pasted text.
    await sleep(1000);
    gemini.type("\r");
    await gemini.shows(/Do you want to continue/);
    gemini.type("\r");
    await consent(await home.urlOpenedBy(gemini));
    await gemini.shows(/Successfully authenticated/);
    await gemini.stop();
  },
};

export function lastResult({ contents }) {
  const { response } = contents
    .flatMap((content) => content.parts)
    .findLast((part) => part.functionResponse).functionResponse;
  return response.output ?? response.error;
}
