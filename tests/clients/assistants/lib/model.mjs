// A scripted model. A check calls tools through it, and gets back what the client shows the model as their result.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";

class ClientEnded extends Error {}

export class Model {
  #client;
  #program;
  #turns = [];
  #turn;

  /** Listens until the test ends, and points the client in `home` at itself. */
  static async serve(test, client, home) {
    const model = new Model();
    model.#client = client;
    const server = createServer(async (incoming, response) => {
      const body = await text(incoming);
      if (process.env.MODEL_LOG) appendFileSync(join(process.env.MODEL_LOG, `${client.name}.jsonl`), `${body}\n`);
      const turn = { request: JSON.parse(body || "{}"), path: incoming.url, response };
      if (client.isConversation(turn)) model.#turns.push(turn);
      else client.answerAside(turn);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    test.after(() => server.close().closeAllConnections());
    client.useModel(home, `http://127.0.0.1:${server.address().port}`);
    return model;
  }

  /** Waits for the program's first request. */
  async meet(program) {
    this.#program = program;
    await this.#awaitTurn();
    return this;
  }

  /** The client's latest request. */
  get request() {
    return this.#turn.request;
  }

  /** Calls one of Longarm's tools, and returns the text that the model then sees. */
  call(tool, args) {
    return this.#client.call(this, tool, args);
  }

  /** Like `call`, for a result that must reach the model as whole JSON, whatever the client wraps around it. */
  async result(tool, args) {
    const seen = await this.call(tool, args);
    let result;
    try {
      result = JSON.parse(seen.match(/^\{.*\}$/m)[0]);
    } catch {
      assert.fail(`${tool}: the model sees no whole result in these ${seen.length} characters: ${seen.slice(0, 600)}`);
    }
    assert.ok(!result.isError, `${tool}: ${seen}`);
    if (!result.structuredContent) return result;
    assert.ok(
      result.content[0].text === JSON.stringify(result.structuredContent),
      `${tool}: one of its two copies is cut`,
    );
    return result.structuredContent;
  }

  /** A call that ends the run. If the client stops before its model hears anything, this returns what it printed. */
  async lastCall(tool, args) {
    try {
      const seen = await this.call(tool, args);
      await this.finish();
      return seen;
    } catch (error) {
      if (error instanceof ClientEnded) return this.#program.output;
      throw error;
    }
  }

  /** Answers with a call of any tool of the client's, and returns the next request. */
  async send(name, input) {
    this.#client.sendCall(this.#turn.response, { id: `call_${randomUUID().slice(0, 8)}`, name, input });
    await this.#awaitTurn();
    return this.request;
  }

  async finish() {
    this.#client.sendText(this.#turn.response, "Done.");
    await this.#program.succeeds();
  }

  async #awaitTurn() {
    await this.#program.until("it asks its model", () => this.#turns.length > 0 || this.#program.hasEnded);
    if (this.#turns.length === 0)
      throw new ClientEnded(`the client ended without asking its model. ${this.#program.report}`);
    this.#turn = this.#turns.shift();
  }
}

/** Sends a whole event stream. An event's `type`, where it has one, is also its name. */
export function sendEvents(response, events, end = "") {
  const lines = events.map(
    (event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`,
  );
  response.writeHead(200, { "content-type": "text/event-stream" }).end(lines.join("") + end);
}

/** Model APIs give content as a string, or as a list of parts. */
export function textIn(content) {
  return typeof content === "string" ? content : content.map((part) => part.text ?? "").join("\n");
}
