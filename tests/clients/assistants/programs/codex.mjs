// Codex, which speaks OpenAI's Responses API. Its default model calls tools from a script.
import { sendEvents, textIn } from "../lib/model.mjs";

function sendItem(response, item) {
  const id = `resp_${crypto.randomUUID()}`;
  sendEvents(response, [
    { type: "response.created", response: { id } },
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id } },
  ]);
}

export default {
  name: "Codex",
  headless: "codex exec --skip-git-repo-check go",
  refusal: /interactive approval is unavailable/,

  useModel(home, url) {
    home.environment.SCRIPTED_KEY = "dummy";
    home.add(
      "~/.codex/config.toml",
      `model_provider = "scripted"
       [model_providers.scripted]
       name = "scripted"
       base_url = "${url}/v1"
       env_key = "SCRIPTED_KEY"
       wire_api = "responses"`,
    );
  },

  isConversation: ({ path }) => path === "/v1/responses",
  answerAside: ({ response }) => response.writeHead(404).end(),

  sendText(response, text) {
    sendItem(response, { type: "message", role: "assistant", content: [{ type: "output_text", text }] });
  },

  sendCall(response, { id, name, input }) {
    sendItem(response, { type: "custom_tool_call", call_id: id, name, input });
  },

  // The script prints the whole result, which holds the output twice: the hardest case for Codex's limit.
  call: (model, tool, args) => runScript(model, `text(await tools.mcp__longarm__${tool}(${JSON.stringify(args)}));`),
};

export async function runScript(model, script) {
  const { input } = await model.send("exec", `// @exec: {"yield_time_ms": 120000}\n${script}`);
  return textIn(input.findLast((item) => item.type === "custom_tool_call_output").output);
}
