// opencode, with a provider that speaks OpenAI's Chat Completions API.
import { sendEvents, textIn } from "../lib/model.mjs";

function sendDelta(response, delta, finish_reason) {
  sendEvents(response, [{ choices: [{ index: 0, delta, finish_reason }] }], "data: [DONE]\n\n");
}

function sendText(response, content) {
  sendDelta(response, { role: "assistant", content }, "stop");
}

export default {
  name: "opencode",
  headless: "opencode run go",
  refusal: /permission requested: longarm_.*auto-rejecting/,

  useModel(home, url) {
    home.environment.OPENCODE_DISABLE_MODELS_FETCH = "1";
    const options = { baseURL: `${url}/v1`, apiKey: "dummy" };
    const provider = { scripted: { npm: "@ai-sdk/openai-compatible", options, models: { scripted: {} } } };
    home.add("~/.config/opencode/opencode.json", JSON.stringify({ provider, model: "scripted/scripted" }));
  },

  isConversation: ({ request }) => request.tools?.length > 0,
  answerAside: ({ response }) => sendText(response, "A title"),
  sendText,

  sendCall(response, { id, name, input }) {
    const call = { index: 0, id, type: "function", function: { name, arguments: JSON.stringify(input) } };
    sendDelta(response, { role: "assistant", tool_calls: [call] }, "tool_calls");
  },

  async call(model, tool, args) {
    const { messages } = await model.send(`longarm_${tool}`, args);
    return textIn(messages.findLast((message) => message.role === "tool").content);
  },
};
