import assert from "node:assert/strict";

import { journey } from "./lib/browser.mjs";
import { ask, start } from "./lib/stage.mjs";

await journey(async (person) => {
  const longarm = await start({}, "cluster");
  const port = await ask("start_host");
  const acme = await longarm.account("Acme");
  const [web, db] = [await acme.server("web-1", port), await acme.server("db-1", port)];
  const owner = await person(longarm.url);
  await owner.enter(await acme.signInLink("owner@example.com"));

  await owner.press("web-1");
  await owner.page.getByText("Give temporary access").click();
  await owner.page.getByLabel("See servers").uncheck();
  await owner.press("Create access");
  await owner.sees("at least one thing");
  await owner.page.getByLabel("See servers").check();
  await owner.page.getByLabel("Run commands as root").check();
  await owner.choose("Lasts", "10 minutes");
  await owner.look("temporary-access");
  await owner.press("Create access");
  await owner.look("temporary-access-shown");
  assert.equal(await owner.snippet("URL"), `${longarm.url}/mcp`);
  const token = await owner.snippet("Token");
  const minutesLeft = (Date.parse(await owner.page.locator("time").getAttribute("datetime")) - Date.now()) / 60_000;
  assert.ok(minutesLeft > 5 && minutesLeft <= 10, `it lasts ${minutesLeft} minutes`);

  const { servers } = (await longarm.call(token, "list_servers")).structuredContent;
  assert.deepEqual(servers.map((server) => server.id), [web.id]);
  assert.equal((await longarm.run(token, web.id, "id -un")).structuredContent.stdout, "root\n");
  assert.match((await longarm.run(token, db.id, "true")).content[0].text, /^not_found/);

  await owner.press("Done");
  await owner.lacks(token);
  await owner.hasRows(1);
  await owner.look("assistants-temporary");
  await owner.press("Revoke", owner.row("web-1"));
  assert.equal((await longarm.call(token, "list_servers")).status, 401);
});
