// Claude Code, which speaks Anthropic's Messages API.
import { sendEvents, textIn } from "../lib/model.mjs";

function sendBlock(response, content_block, delta, stop_reason) {
  const usage = { input_tokens: 1, output_tokens: 1 };
  const message = {
    id: `msg_${crypto.randomUUID()}`,
    type: "message",
    role: "assistant",
    model: "scripted",
    content: [],
    usage,
  };
  sendEvents(response, [
    { type: "message_start", message },
    { type: "content_block_start", index: 0, content_block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason }, usage },
    { type: "message_stop" },
  ]);
}

export default {
  name: "Claude Code",
  headless: "claude -p go",
  refusal: /requested permissions to use mcp__longarm__/,

  useModel(home, url) {
    Object.assign(home.environment, { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: "dummy" });
  },

  isConversation: ({ request }) => request.stream && request.tools?.length > 0,
  answerAside: ({ response }) => response.writeHead(404).end(),

  sendText(response, text) {
    sendBlock(response, { type: "text", text: "" }, { type: "text_delta", text }, "end_turn");
  },

  sendCall(response, { id, name, input }) {
    const delta = { type: "input_json_delta", partial_json: JSON.stringify(input) };
    sendBlock(response, { type: "tool_use", id, name, input: {} }, delta, "tool_use");
  },

  async call(model, tool, args) {
    const name = `mcp__longarm__${tool}`;
    // It offers a server's tools only once the model has asked for them.
    if (!model.request.tools.some((offered) => offered.name === name))
      await model.send("ToolSearch", { query: `select:${name}` });
    const { messages } = await model.send(name, args);
    return textIn(
      messages.flatMap((message) => message.content).findLast((part) => part.type === "tool_result").content,
    );
  },
};
