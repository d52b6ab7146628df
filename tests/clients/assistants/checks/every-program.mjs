// What must hold for each program, judged by what reaches its model.
import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { fileOnServer, newFileName, server_id } from "../lib/longarm.mjs";
import { signedInUser, userWithToken } from "../lib/user.mjs";

const LOG_LINES = 3000;
const logLine = (number) => `[${number}] INFO compiling "src/module_${number}.rs" with the usual flags\n`;
const ERROR_LINE = "error: the linker ran out of memory\n";

export function checkEveryProgram(client, checkItsOwnHabits = () => {}) {
  it("a long command gives a job, which the model follows to its end", async (test) => {
    const model = await (await userWithToken(test, client)).startUnattended();
    const runs = newFileName();

    const first = await model.result("run_server_command", {
      server_id,
      command: `echo ran >>${runs}; sleep 55; echo finished`,
    });
    assert.ok(first.timed_out && first.job_id, JSON.stringify(first));
    assert.match(first.note, /get_job/);
    const job = await model.result("get_job", { job_id: first.job_id, cursor: first.cursor, wait_seconds: 30 });

    assert.deepEqual([job.state, job.exit_code, job.stdout], ["finished", 0, "finished\n"]);
    assert.equal(await fileOnServer(runs), "ran\n");
    await model.finish();
  });

  describe("meanwhile", { concurrency: false }, () => {
    it("a call names its server by name, and a file is written", async (test) => {
      const model = await (await userWithToken(test, client)).startUnattended();
      const file = newFileName();

      const result = await model.result("run_server_command", { server_id, command: "echo $((6 * 7)) $(id -un)" });
      await model.result("write_file", { server_id, path: `/root/${file}`, content: "written\n" });

      assert.deepEqual([result.exit_code, result.stdout], [0, "42 root\n"]);
      assert.equal(await fileOnServer(file), "written\n");
      await model.finish();
    });

    it("a noisy failure arrives with its status, start and end, and the client cuts nothing", async (test) => {
      const model = await (await userWithToken(test, client)).startUnattended();
      const command = `for n in $(seq ${LOG_LINES}); do printf '${logLine("%s")}' $n $n; done; printf '${ERROR_LINE}'; exit 7`;
      const output = Array.from({ length: LOG_LINES }, (_, index) => logLine(index + 1)).join("") + ERROR_LINE;

      const result = await model.result("run_server_command", { server_id, command });

      assert.equal(result.exit_code, 7);
      const [, start, leftOut] =
        result.stdout.match(/^(.*?)\n?\.\.\.\[truncated, (\d+) more chars\]$/s) ??
        assert.fail("no mark of Longarm's cut");
      assert.ok(start.startsWith(logLine(1)) && result.stdout_tail.endsWith(logLine(LOG_LINES) + ERROR_LINE));
      // A cut by the client would leave a gap in either part, or spoil Longarm's count.
      assert.ok(output.startsWith(start) && output.endsWith(result.stdout_tail));
      assert.ok([start, `${start}\n`].some((shown) => shown.length + Number(leftOut) === output.length));
      await model.finish();
    });

    it("commands and reads need a person's confirmation, even after an unattended run", async (test) => {
      const user = await userWithToken(test, client);
      const [secret, ran] = [newFileName(), newFileName()];
      await user.startUnattended();
      await user.model.result("write_file", { server_id, path: `/root/${secret}`, content: "a password" });
      await user.model.finish();

      for (const [tool, args] of [
        ["run_server_command", { command: `echo ran >${ran}; cat ${secret}` }],
        ["read_file", { path: `/root/${secret}` }],
      ]) {
        await user.startWithNobodyToAsk();
        const said = await user.model.lastCall(tool, { server_id, ...args });
        assert.match(said, client.refusal, `${tool} was not refused: ${said}`);
        assert.doesNotMatch(said, /a password/);
      }
      assert.equal(await fileOnServer(ran), "");
    });

    it("it signs in by OAuth, and then runs a command", async (test) => {
      const model = await (await signedInUser(test, client)).startUnattended();

      const result = await model.result("run_server_command", { server_id, command: "echo $((6 * 7))" });

      assert.deepEqual([result.exit_code, result.stdout], [0, "42\n"]);
      await model.finish();
    });

    checkItsOwnHabits(client);
  });
}
