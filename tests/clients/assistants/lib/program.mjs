// A running command of a client's, with all that it has printed.
import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";

const PATIENCE_MS = 120_000;

export class Program {
  #child;
  #ended;
  #output = "";
  hasEnded = false;

  constructor(command, child) {
    this.command = command;
    this.#child = child;
    for (const stream of [child.stdout, child.stderr])
      stream.setEncoding("utf8").on("data", (text) => (this.#output += text));
    this.#ended = once(child, "exit").finally(() => (this.hasEnded = true));
  }

  get output() {
    return stripVTControlCharacters(this.#output);
  }

  /** For a failure's message. */
  get report() {
    return `\`${this.command}\` printed:\n${this.output.slice(-4000)}`;
  }

  type(text) {
    this.#child.stdin.write(text);
  }

  async until(what, holds) {
    for (const deadline = Date.now() + PATIENCE_MS; !holds(); await sleep(50)) {
      assert.ok(!this.hasEnded && Date.now() < deadline, `never happened: ${what}. ${this.report}`);
    }
  }

  shows(pattern) {
    return this.until(`it shows ${pattern}`, () => pattern.test(this.output));
  }

  async succeeds() {
    await this.until("it ends", () => this.hasEnded);
    assert.equal(this.#child.exitCode, 0, this.report);
  }

  async stop() {
    if (!this.hasEnded) process.kill(-this.#child.pid, "SIGKILL");
    await this.#ended;
  }
}
