import assert from "node:assert/strict";

import { journey, MARKUP, PASSWORD } from "./lib/browser.mjs";
import { ask, eventually, linkIn, start } from "./lib/stage.mjs";

await journey(async (person) => {
  const longarm = await start({ "--outbound-address": "198.51.100.0/28" });
  const port = await ask("start_host");
  const account = await longarm.account("Acme");
  const owner = await person(longarm.url);
  const { page } = owner;

  // With no mail server, the operator hands the invitation out.
  const invitation = linkIn(await account.post("/invitations", { email: "owner@example.com", role: "owner" }));
  await owner.open(invitation);
  await owner.look("invitation");
  await owner.submit({ Password: PASSWORD }, "Join");
  await owner.sees("No servers yet");
  await owner.look("servers-empty");
  const early = await longarm.call((await account.token("Monitoring")).token, "list_servers");
  assert.ok(JSON.stringify(early).includes(`${longarm.url}/account/servers`));

  // The check fails at each stage until its cause is gone.
  await owner.press("Add a server");
  assert.ok((await owner.snippet("cloud-init")).includes(account.management_key));
  assert.equal(await owner.snippet("Outbound addresses"), "198.51.100.0/28");
  await owner.look("add-server");
  await ask("stop_host");
  await owner.submit({ Address: ` ssh -p ${port} root@127.0.0.1 `, Name: "web-1", Tags: "web, prod" }, "Add and check");
  await owner.sees("The login fails at: Connect");
  const serverPage = page.url().replace(/\/check$/, "");
  await ask("start_host_again");
  await owner.press("Check now");
  await owner.sees("The login fails at: Key", "Run this on the server");
  await owner.look("check-failed");
  await owner.control("Copy").first().click();
  await owner.sees("Copied");
  const line = await page.evaluate("navigator.clipboard.readText()");
  const script = `rm -r ~/.ssh; umask 002\n${line}\numask; stat -c %a ~/.ssh ~/.ssh/authorized_keys`;
  assert.deepEqual((await ask("run_at_console", { script })).trim().split("\n"), ["0002", "700", "600"]);
  await owner.press("Check now");
  const pinned = await ask("host_fingerprint");
  await owner.sees("The login works", pinned);
  await owner.look("check-works");

  // A token takes a recent sign-in.
  await ask("age_sign_ins");
  await owner.press("Connect an assistant");
  await owner.sees("sign in again first");
  await owner.submit({ Password: PASSWORD }, "Sign in");
  await owner.sees("This is root", "token of its own", "always allow", "AI provider sees");
  const ticked = await page.locator("input:checked").evaluateAll((boxes) => boxes.map((box) => box.value));
  assert.deepEqual(ticked, ["servers:read"]);
  await owner.fill({ Name: "Claude Code on my laptop" });
  await page.getByLabel("Run commands as root").check();
  await owner.choose("Expires", "After 30 days");
  await owner.look("new-token");
  await owner.press("Create token");
  await owner.look("token-shown");
  const token = await owner.snippet("Token");
  for (const client of ["Claude Code", "Claude", "Codex", "Cursor", "Gemini CLI", "opencode", "VS Code"]) {
    const settings = await owner.snippet(client);
    assert.ok(settings.includes(`${longarm.url}/mcp`) && settings.includes(`Bearer ${token}`), settings);
  }
  await owner.press("Done");
  await owner.lacks(token);
  const result = await longarm.run(token, serverPage.split("/").pop(), "id -un");
  assert.equal(result.structuredContent.stdout, "root\n");
  await eventually("the last use shows", async () => {
    await page.reload();
    return (await owner.row("Claude Code").innerText()).includes("just now");
  });
  await owner.look("tokens");
  await owner.press("Revoke", owner.row("Claude Code"));
  assert.equal((await longarm.call(token, "list_servers")).status, 401);

  await ask("replace_host_key");
  await owner.open(serverPage);
  await owner.press("Check now");
  await owner.sees("The host key has changed", pinned, await ask("host_fingerprint"));
  await owner.look("host-key-changed");
  await owner.press("Trust the new key");
  await owner.sees("The login works");
  await owner.lacks(pinned);

  // Adding checks at once, so these lead only to this test's host or to a name that does not resolve.
  for (const [name, pasted, shown, outcome] of [
    ["web-2", `root@127.0.0.1:${port}`, `root@127.0.0.1:${port}`, "The login works"],
    ["db-1", "  deploy@db.invalid ", "deploy@db.invalid", "The login fails at: Name look-up"],
    [MARKUP, `[::ffff:127.0.0.1]:${port}`, `root@127.0.0.1:${port}`, "The login works"],
  ]) {
    await owner.open("/account/servers/new");
    await owner.submit({ Address: pasted, Name: name, Tags: "staging" }, "Add and check");
    await owner.sees(outcome, shown, name);
  }
  await owner.press("Remove server");
  await owner.hasRows(3);
  await owner.press("Servers");
  await owner.look("servers");
  await owner.press("prod");
  await owner.hasRows(1);
  await owner.open("/api/v1/docs");
  await owner.sees("/api/v1/servers/{server_id}/exec");
  await owner.lacks("`");
  await owner.look("reference");
  await owner.open(invitation);
  await owner.sees("has been used");
  await owner.look("error");
});
