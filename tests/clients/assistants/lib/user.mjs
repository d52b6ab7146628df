// A person who has installed a client, and sets it up from what Longarm prints.
import assert from "node:assert/strict";

import { Home } from "./home.mjs";
import { consent, settingsForSignIn, settingsWithNewToken } from "./longarm.mjs";
import { Model } from "./model.mjs";

async function userOf(test, client, settings) {
  const home = new Home(test);
  const model = await Model.serve(test, client, home);
  return {
    home,
    model,
    /** Starts the client by the printed steps for an unattended run. The last step is the command. */
    async startUnattended() {
      await home.follow(settings.unattended.slice(0, -1));
      return model.meet(home.start(settings.unattended.at(-1).text));
    },
    /** Starts it headless with no call allowed in advance, so that it refuses wherever it would ask. */
    startWithNobodyToAsk: () => model.meet(home.start(client.headless)),
  };
}

export async function userWithToken(test, client) {
  const settings = await settingsWithNewToken(client.name);
  const user = await userOf(test, client, settings);
  await user.home.follow(settings.connect);
  return user;
}

export async function signedInUser(test, client) {
  const settings = await settingsForSignIn(client.name);
  assert.doesNotMatch(JSON.stringify(settings), /Bearer/);
  const user = await userOf(test, client, settings);
  await user.home.follow(settings.connect.slice(0, -1));
  await (client.signIn ?? signInByCommand)(user.home, settings.connect.at(-1), consent);
  return user;
}

async function signInByCommand(home, step, consent) {
  const program = home.start(step.text, { terminal: true });
  await consent(await home.urlOpenedBy(program));
  await program.succeeds();
}
