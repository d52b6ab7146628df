// Codex starts by showing its model only the first line of the instructions, and copies them all into each tool.
import assert from "node:assert/strict";
import { it } from "node:test";

import { userWithToken } from "../lib/user.mjs";
import { runScript } from "../programs/codex.mjs";

export function checkCodex(codex) {
  it("the one line that introduces Longarm says what it is for", async (test) => {
    const model = await (await userWithToken(test, codex)).startUnattended();

    const [, introduction] = JSON.stringify(model.request).match(/- mcp__longarm: (.*?)\\n/);
    const measure = `const ours = ALL_TOOLS.filter((tool) => tool.name.startsWith("mcp__longarm__"));
      text(\`\${ours.length} tools, described in \${ours.map((tool) => tool.description).join("").length} characters\`);`;
    test.diagnostic(`"${introduction}", then ${(await runScript(model, measure)).split("\n").at(-1)}`);

    assert.match(introduction, /SSH/);
    assert.match(introduction, /command/i);
    await model.finish();
  });
}
