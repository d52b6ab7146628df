import assert from "node:assert/strict";

import { journey, MARKUP, PASSWORD } from "./lib/browser.mjs";
import { setUpSecondFactor } from "./lib/services.mjs";
import { ask, linkIn, start } from "./lib/stage.mjs";

const COMMAND = "cd /tmp &&\n  echo 'two lines'";
const NAME = `Acme ${MARKUP}`;

await journey(async (person) => {
  const longarm = await start();
  const account = await longarm.account(NAME);
  await longarm.account("Bystander");
  const server = await account.server("web-1", await ask("start_host"));
  const [leaked, other] = [await account.token("Leaked"), await account.token("Other")];
  const ran = await longarm.run(leaked.token, server.id, COMMAND);
  await longarm.run(other.token, server.id, "exit 1");
  const [customer, staff] = [await person(longarm.url), await person(longarm.url)];
  await customer.enter(await account.signInLink("owner@example.com"));
  await customer.open("/support");
  await customer.sees("Not found");

  await staff.open(linkIn(await longarm.operator("/staff", { email: "support@example.com" })));
  await staff.submit({ Password: PASSWORD }, "Join");
  await staff.open(`/support/accounts/${account.id}`);
  await staff.sees("once you have set up two-factor");
  await setUpSecondFactor(staff);

  const find = async (text) => {
    await staff.open("/support");
    await staff.submit({ "Search for": text }, "Search");
    await staff.hasRows(1);
    await staff.sees(NAME);
  };
  await find(ran.structuredContent.execution_id);
  await staff.look("support-search");
  await staff.press("Open the record");
  const requestId = await staff.page.locator("dt:text('Request id') + dd").innerText();
  await staff.press("All runs of the same command");
  await staff.hasRows(1);
  for (const text of [requestId, "acme", "owner@example.com", "127.0.0.1", leaked.token.slice(0, 12)]) await find(text);
  await staff.press(NAME);
  await staff.look("support-account");

  await staff.press("Servers");
  await staff.lacks("Add a server");
  await staff.look("support-servers");
  await staff.press("Activity");
  await staff.hasRows(2);
  await staff.choose("Token", "Other");
  await staff.submit({ Server: "web-1" }, "Filter");
  await staff.hasRows(1);
  await staff.look("support-activity");

  await staff.press("Look up a command");
  await staff.sees("Only the whole, exact command matches");
  await staff.submit({ Command: "echo 'two lines'" }, "Look up");
  await staff.sees("No record of exactly this command");
  await staff.submit({ Command: COMMAND }, "Look up");
  await staff.hasRows(1);
  await staff.sees("Leaked");
  await staff.look("support-look-up");

  await staff.press("API tokens");
  await staff.lacks("Create a token");
  await staff.press("Revoke", staff.row("Leaked"));
  assert.deepEqual([await longarm.works(leaked.token), await longarm.works(other.token)], [false, true]);
  await staff.press("Overview");
  await staff.press("Suspend account");
  assert.equal(await longarm.works(other.token), false);

  await customer.open("/account/audit-log");
  await customer.sees("This account is suspended");
  await customer.look("audit-log");
  await customer.choose("By", "Support staff");
  await customer.press("Filter");
  for (const act of [/revoked/i, /suspended/i, /looked up/i]) assert.ok(await customer.row(act).count(), `${act}`);
  assert.ok(!(await customer.download("Export CSV")).includes("two lines"));
});
