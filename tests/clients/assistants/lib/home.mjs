// A new user's empty home directory and environment, in which a client's program runs.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

import { Program } from "./program.mjs";

const PROGRAMS = join(import.meta.dirname, "../node_modules/.bin");

export class Home {
  #path = mkdtempSync(join(tmpdir(), "longarm-client-"));
  #running = new Set();

  /** Everything in it ends with the test. */
  constructor(test) {
    for (const name of ["project", "tmp"]) mkdirSync(this.file(`~/${name}`));
    // The browser, which only notes where it is sent.
    this.add("~/bin/xdg-open", '#!/bin/sh\necho "$1" >~/opening && mv ~/opening ~/opened\n', 0o755);
    this.environment = {
      HOME: this.#path,
      TMPDIR: this.file("~/tmp"),
      PATH: `${this.file("~/bin")}:${PROGRAMS}:/usr/bin:/bin`,
      BROWSER: this.file("~/bin/xdg-open"),
    };
    test.after(async () => {
      await Promise.all([...this.#running].map((program) => program.stop()));
      rmSync(this.#path, { recursive: true, maxRetries: 5 });
    });
  }

  file(name) {
    return name.replace(/^~/, this.#path);
  }

  /** Adds to a file as a person would: a JSON file gains the keys, and any other gains the lines. */
  add(name, text, mode = 0o600) {
    const path = this.file(name);
    mkdirSync(dirname(path), { recursive: true });
    if (existsSync(path)) {
      const before = readFileSync(path, "utf8");
      text = name.endsWith(".json")
        ? JSON.stringify({ ...JSON.parse(before), ...JSON.parse(text) })
        : `${before}\n${text}`;
    }
    writeFileSync(path, text, { mode });
  }

  /** Follows printed steps that add to a file or run a command. */
  async follow(steps) {
    for (const { instruction, text } of steps) {
      const [, file] = instruction.match(/^Add to (~\S+):$/) ?? [];
      if (file) {
        this.add(file, text);
      } else {
        assert.equal(instruction, "Run in a terminal:");
        await this.start(text).succeeds();
      }
    }
  }

  start(command, { terminal = false } = {}) {
    const [name, ...args] = terminal
      ? ["script", "--quiet", "--return", "--command", `stty cols 200 rows 50; ${command}`, "/dev/null"]
      : ["bash", "-c", command];
    const child = spawn(name, args, {
      cwd: this.file("~/project"),
      env: { ...this.environment, ...(terminal && { TERM: "xterm-256color", SHELL: "/bin/bash" }) },
      stdio: [terminal ? "pipe" : "ignore", "pipe", "pipe"],
      detached: true,
    });
    const program = new Program(command, child);
    this.#running.add(program);
    return program;
  }

  /** Waits until the program has sent the browser somewhere. */
  async urlOpenedBy(program) {
    await program.until("it opens a browser", () => existsSync(this.file("~/opened")));
    return readFileSync(this.file("~/opened"), "utf8").trim();
  }
}
