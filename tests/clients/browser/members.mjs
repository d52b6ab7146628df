import assert from "node:assert/strict";

import { journey, PASSWORD } from "./lib/browser.mjs";
import { file, mailServer } from "./lib/services.mjs";
import { linkIn, start } from "./lib/stage.mjs";

const PRODUCT = "Example <Hosting> Reach";
const LOGO = '<svg xmlns="http://www.w3.org/2000/svg" width="77" height="77"><circle cx="38" cy="38" r="38" fill="teal"/></svg>';
const [OWNER, MEMBER] = ["owner@example.com", "member@example.com"];

async function createToken(person, name) {
  await person.open("/account/api-tokens/new");
  await person.submit({ Name: name }, "Create token");
  return person.snippet("Token");
}

await journey(async (person) => {
  const mail = await mailServer();
  const brand = { "--product-name": PRODUCT, "--logo-file": file("logo.svg", LOGO) };
  const longarm = await start({ ...mail.flags, ...brand, "--open-sign-up": "" });
  const [owner, member] = [await person(longarm.url), await person(longarm.url)];

  await owner.open("/");
  assert.equal(await owner.page.title(), `Sign in · ${PRODUCT}`);
  assert.equal(await owner.page.locator(".brand img").evaluate((logo) => logo.naturalWidth), 77);
  await owner.press("Create an account");
  await owner.look("sign-up");
  await owner.submit({ "E-mail": OWNER }, "Send the link");
  await owner.open(linkIn((await mail.next(OWNER)).text));
  await owner.submit({ "Account name": "Acme", Password: PASSWORD }, "Create account");
  await owner.press("API tokens");
  await owner.sees("No tokens yet");
  await owner.lacks("Longarm");
  const ownersToken = await createToken(owner, "Mine");

  await owner.press("Members and access");
  await owner.submit({ "Invite by e-mail": MEMBER }, "Invite");
  await owner.sees("The invitation has been sent", "Invited");
  const invitation = await mail.next(MEMBER);
  assert.ok(invitation.subject.includes(PRODUCT), invitation.subject);
  await member.open(linkIn(invitation.text));
  await member.submit({ Password: PASSWORD }, "Join");
  const membersToken = await createToken(member, "Theirs");
  assert.ok(await longarm.works(membersToken));

  // Any member may stop all access, and only an owner may allow it again.
  await member.press("Members and access");
  await member.lacks("Invite by e-mail");
  await member.press("Stop all AI access");
  await member.sees("All AI access to this account is stopped");
  await member.lacks("Allow AI access again");
  assert.deepEqual([await longarm.works(ownersToken), await longarm.works(membersToken)], [false, false]);
  await owner.press("Members and access");
  await owner.look("members-stopped");
  await owner.press("Allow AI access again");
  assert.ok(await longarm.works(membersToken));
  await owner.look("members");

  await owner.press("Leave");
  await owner.sees("needs an owner");
  await owner.press("Make owner");
  await member.press("Members and access");
  await member.sees("Invite by e-mail");
  await owner.press("Remove", owner.row(MEMBER));
  assert.deepEqual([await longarm.works(ownersToken), await longarm.works(membersToken)], [true, false]);
  await member.open("/account/servers");
  await member.sees("not a member of any account");
});
