import assert from "node:assert/strict";

import { journey, MARKUP } from "./lib/browser.mjs";
import { ask, eventually, start } from "./lib/stage.mjs";

await journey(async (person) => {
  const longarm = await start({}, "cluster");
  const port = await ask("start_host");
  const [acme, agency] = [await longarm.account("Acme"), await longarm.account(MARKUP)];
  const [web, db] = [await acme.server("web-1", port), await acme.server("db-1", port)];
  const { token } = await acme.token("Claude Code");
  const [owner, guest] = [await person(longarm.url), await person(longarm.url)];
  await owner.enter(await acme.signInLink("owner@example.com"));
  await guest.enter(await agency.signInLink("guest@example.com"));
  await owner.press("Activity");
  await owner.sees("Nothing has run yet");

  await guest.press("Members and access");
  await owner.open(`/account/servers/${web.id}`);
  await owner.choose("Access", "Manage: run anything on it");
  await owner.submit({ "Account id": await guest.snippet("Account id") }, "Share");
  await owner.sees("Not accepted yet");
  await guest.press("Servers");
  await guest.look("share-offered");
  await guest.press("Accept");
  await guest.press("web-1");
  await guest.look("shared-server");
  const guestsToken = (await agency.token("The guest's own")).token;
  assert.equal((await longarm.run(guestsToken, web.id, "echo guest")).structuredContent.stdout, "guest\n");

  for (const [server, command] of [[web, "true"], [db, "true"], [web, "exit 3"], [web, "uptime"]]) {
    await longarm.run(token, server.id, command);
  }
  await eventually("the chart has every outcome", async () => {
    await owner.open("/account/activity");
    return (await owner.page.locator(".chart").getAttribute("aria-label")) === "3 succeeded and 1 did not";
  });
  await owner.sees(/^4 of \d+$/);
  await owner.look("activity");
  await longarm.run((await acme.token("=1+1")).token, db.id, "echo words-of-a-command");

  const filter = async (choices, fields, rows) => {
    await owner.open("/account/activity");
    for (const [label, option] of Object.entries(choices)) await owner.choose(label, option);
    await owner.submit(fields, "Filter");
    await owner.hasRows(rows);
  };
  await filter({}, { To: "2020-01-01" }, 0);
  await filter({}, { Server: "web-1", From: "2020-01-01" }, 3);
  await filter({ Outcome: "Failed" }, {}, 1);
  await owner.leave(() => owner.row("Exit 3").getByRole("link").click());
  await owner.look("record");
  await filter({ Token: "=1+1" }, {}, 1);
  const csv = await owner.download("Export CSV");
  assert.equal(csv.trim().split("\n").length, 2, csv);
  assert.ok(csv.includes("'=1+1") && !csv.includes("words-of-a-command"), csv);
  assert.equal(JSON.parse(await owner.download("Export JSON Lines")).token_name, "=1+1");

  await filter({ "Run by": "Others, on shared servers" }, {}, 1);
  await owner.sees(MARKUP);
  await owner.lacks("guest's own");
  await owner.open(`/account/servers/${web.id}`);
  await owner.look("server");
  await owner.press("Stop sharing");
  assert.equal((await longarm.run(guestsToken, web.id, "true")).isError, true);
});
