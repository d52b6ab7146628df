import assert from "node:assert/strict";

import { journey, MARKUP, PASSWORD } from "./lib/browser.mjs";
import { mailServer, setUpSecondFactor } from "./lib/services.mjs";
import { linkIn, start } from "./lib/stage.mjs";

const EMAIL = "first@example.com";
const NEW_PASSWORD = "nine amber kettles hum";

await journey(async (person) => {
  const mail = await mailServer();
  const longarm = await start(mail.flags);
  const [desk, laptop] = [await person(longarm.url), await person(longarm.url)];

  await desk.open(linkIn(longarm.printed));
  await desk.look("first-owner");
  await desk.submit({ "E-mail": EMAIL, "Account name": MARKUP, Password: "short" }, "Create account");
  await desk.page.getByRole("alert").waitFor();
  await desk.submit({ Password: PASSWORD }, "Create account");
  await desk.sees("No servers yet", MARKUP);

  await laptop.open("/sign-up");
  await laptop.sees("Sign-up is closed");
  await laptop.signIn(EMAIL, "not the password at all");
  await laptop.sees("the password is wrong");
  await laptop.lacks("/sign-up");
  await laptop.look("sign-in");

  // By keyboard alone.
  const { keyboard } = laptop.page;
  await laptop.open("/sign-in");
  await laptop.page.locator("#email:focus").waitFor();
  await keyboard.type(EMAIL);
  await keyboard.press("Tab");
  await keyboard.type(PASSWORD);
  await laptop.leave(() => keyboard.press("Enter"));
  await keyboard.press("Tab");
  assert.equal(await laptop.page.locator(":focus").innerText(), "Skip to content");
  await keyboard.press("Enter");
  await keyboard.press("Tab");
  await laptop.leave(() => keyboard.press("Enter"));
  await laptop.sees("Say where it is");

  await desk.press(EMAIL);
  await desk.hasRows(2);
  await desk.look("security");
  await desk.press("End");
  await laptop.open("/account/servers");
  await laptop.sees("Forgot your password?");

  const { app, recoveryCodes } = await setUpSecondFactor(desk);
  await laptop.signIn(EMAIL);
  await laptop.open("/account/servers");
  await laptop.look("code");
  // The present code was used up in turning it on.
  await laptop.submit({ Code: app.generate({ timestamp: Date.now() + 30_000 }) }, "Verify");
  await laptop.sees("No servers yet");
  await laptop.press("Sign out");
  await laptop.signIn(EMAIL);
  await laptop.submit({ Code: recoveryCodes[0] }, "Verify");
  await laptop.sees("No servers yet");
  await laptop.press("Sign out");

  // A reset ends other sign-ins, and does not get round the second factor.
  await laptop.press("Forgot your password?");
  await laptop.submit({ "E-mail": EMAIL }, "Send the link");
  await laptop.look("forgot-password");
  await laptop.open(linkIn((await mail.next(EMAIL)).text));
  await laptop.submit({ Password: NEW_PASSWORD }, "Save and sign in");
  await laptop.submit({ Code: recoveryCodes[0] }, "Verify");
  await laptop.sees("wrong, or has been used");
  await laptop.submit({ Code: recoveryCodes[1] }, "Verify");
  await laptop.sees("No servers yet");
  await desk.open("/account/servers");
  await desk.submit({ "E-mail": EMAIL, Password: PASSWORD }, "Sign in");
  await desk.sees("the password is wrong");
  await desk.submit({ Password: NEW_PASSWORD }, "Sign in");
  await desk.sees("From your authenticator app");
});
