import { journey } from "./lib/browser.mjs";
import { identityProvider } from "./lib/services.mjs";
import { linkIn, start } from "./lib/stage.mjs";

await journey(async (person) => {
  const provider = await identityProvider();
  const longarm = await start(provider.flags);
  await provider.serve(longarm.url);
  const account = await longarm.account("Acme");

  async function arrive(at, subject) {
    const visitor = await person(longarm.url, provider.issuer);
    await visitor.open(at);
    await visitor.look("single-sign-on");
    await visitor.press("Continue with Example ID");
    await visitor.submit({ Subject: subject }, "Log in");
    return visitor;
  }

  await account.post("/members", { email: "known@example.com", role: "owner", issuer: provider.issuer, subject: "u1" });
  await (await arrive("/", "u1")).sees("No servers yet", "known@example.com");
  // The provider vouches for the member's e-mail address, but under another subject.
  await (await arrive("/", "known")).sees("not known here");

  const invitation = await account.post("/invitations", { email: "invited@example.com", role: "member" });
  await (await arrive(linkIn(invitation), "invited")).sees("No servers yet", "invited@example.com");

  const link = await account.signInLink("linked@example.com");
  const customer = await person(longarm.url);
  await customer.enter(link);
  await customer.sees("No servers yet", "linked@example.com");
  await customer.press("Sign out");
  await customer.open(link);
  await customer.sees("has been used");
});
