import assert from "node:assert/strict";

import { python, typescript } from "./lib/assistants.mjs";
import { journey, MARKUP, PASSWORD } from "./lib/browser.mjs";
import { ask, eventually, linkIn, start } from "./lib/stage.mjs";

const EMAIL = "owner@example.com";
const OTHER_ACCOUNT = "The International Society for the Keeping of Very Old Servers";
const ASSISTANTS = [
  { sdk: typescript, mode: "legacy", revision: "2025-11-25", name: "TypeScript client" },
  { sdk: typescript, mode: "auto", revision: "2026-07-28", name: MARKUP },
  { sdk: python, mode: "legacy", revision: "2025-11-25", name: "Python client" },
  { sdk: python, mode: "auto", revision: "2026-07-28", name: "Newer Python" },
];

await journey(async (person) => {
  const longarm = await start({}, "cluster");
  const port = await ask("start_host");
  const [acme, other] = [await longarm.account("Acme"), await longarm.account(OTHER_ACCOUNT)];
  const [web, db] = [await acme.server("web-1", port), await acme.server("db-1", port)];
  const owner = await person(longarm.url);
  await owner.open(linkIn(await acme.post("/invitations", { email: EMAIL, role: "owner" })));
  await owner.submit({ Password: PASSWORD }, "Join");
  await owner.press("Connected assistants");
  await owner.look("assistants-empty");
  const url = await owner.snippet("URL");
  assert.equal(url, `${longarm.url}/mcp`);
  await other.post("/members", { email: EMAIL, role: "owner" });

  for (const { sdk, mode, revision, name } of ASSISTANTS) {
    let consents = 0;
    async function open(address, callback) {
      owner.mayVisit(callback);
      await owner.open(address);
      if (consents++ === 0) await owner.submit({ "E-mail": EMAIL, Password: PASSWORD }, "Sign in");
      await owner.sees("Connect an assistant", name, new URL(callback).origin, "Acme");
      const ticked = await owner.page.locator("input:checked").evaluateAll((boxes) => boxes.map((box) => box.value));
      assert.deepEqual(ticked, ["servers:read"]);
      await owner.page.getByLabel("Run commands as root").check();
      await owner.page.getByText("Limit it to some servers").click();
      await owner.page.getByLabel("web-1").check();
      await owner.press("Allow");
      await owner.sees("You can close this tab");
    }
    const assistant = await sdk({ url, mode, name, open });
    async function work() {
      const seen = await assistant.run({ server_id: web.id, command: "id -un" });
      assert.deepEqual([seen.revision, seen.result.stdout], [revision, "root\n"], name);
      return seen;
    }

    await owner.page.context().clearCookies();
    const first = await work();
    assert.match((await longarm.run(first.access, db.id, "true")).content[0].text, /^not_found/);

    await ask("expire_access_tokens");
    await eventually("the access token is refused", async () => !(await longarm.works(first.access)));
    const refreshed = await work();
    assert.notEqual(refreshed.access, first.access);
    assert.notEqual(refreshed.refresh, first.refresh);
    assert.equal(consents, 1, `${name} needed a browser to refresh`);

    await owner.open("/account/activity");
    assert.equal(await owner.row(`127.0.0.1: ${name}`).count(), 2);
    // Only the Python client has a call that revokes.
    await assistant.revoke?.();
    await owner.press("Connected assistants");
    if (!assistant.revoke) await owner.press("Revoke", owner.row(name));
    await owner.row(name).getByText("Revoked").waitFor();
    assert.equal((await longarm.call(refreshed.access, "list_servers")).status, 401);
    await work();
    assert.equal(consents, 2, `${name} did not ask again`);
  }

  await eventually("each last use shows", async () => {
    await owner.open("/account/assistants");
    return (await owner.row("Never").count()) === 0;
  });
  await owner.hasRows(2 * ASSISTANTS.length);
  await owner.look("assistants");

  async function denyInOtherAccount(address, callback) {
    owner.mayVisit(callback);
    await owner.open(address);
    await owner.look("consent");
    await owner.page.getByText("Use another account").click();
    await owner.look("consent-accounts");
    await owner.press(OTHER_ACCOUNT);
    assert.equal(await owner.page.locator("dd strong").last().textContent(), OTHER_ACCOUNT);
    await owner.press("Deny");
  }
  const denied = await typescript({ url, mode: "auto", name: "W".repeat(60), open: denyInOtherAccount });
  await assert.rejects(denied.run({}), { code: "access_denied" });
  await owner.open("/account/assistants");
  await owner.hasRows(0);
});
