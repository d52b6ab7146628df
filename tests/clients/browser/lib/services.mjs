// What Longarm and its users rely on: a mail server, an identity provider and an authenticator app.
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";

import { TOTP } from "otpauth";

import { eventually } from "./stage.mjs";

export function file(name, content) {
  const directory = mkdtempSync(join(tmpdir(), "longarm-browser-"));
  process.on("exit", () => rmSync(directory, { recursive: true }));
  writeFileSync(join(directory, name), content);
  return join(directory, name);
}

export async function mailServer() {
  const [{ SMTPServer }, { default: PostalMime }] = await Promise.all([import("smtp-server"), import("postal-mime")]);
  const unread = [];
  const onData = async (stream, _, done) => {
    unread.push(await PostalMime.parse(await text(stream)));
    done();
  };
  const listener = new SMTPServer({ disabledCommands: ["AUTH", "STARTTLS"], disableReverseLookup: true, onData });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  return {
    flags: {
      "--smtp-url-file": file("smtp-url", `smtp://127.0.0.1:${listener.server.address().port}`),
      "--mail-from": "panel@example.com",
    },
    next: (to) =>
      eventually(`mail to ${to}`, () => {
        const place = unread.findIndex((mail) => mail.to[0].address === to);
        return place >= 0 && unread.splice(place, 1)[0];
      }),
  };
}

/** A subject's e-mail address is at example.com. It answers once `serve` has been told where Longarm is. */
export async function identityProvider() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const issuer = `http://127.0.0.1:${server.address().port}`;
  const client = { client_id: "longarm", client_secret: "known to both ends" };

  async function serve(url) {
    // It writes notices to standard output, which belongs to the fixtures.
    console.info = console.warn = () => {};
    const { default: Provider } = await import("oidc-provider");
    const provider = new Provider(issuer, {
      clients: [{ ...client, redirect_uris: [`${url}/sso/callback`] }],
      claims: { email: ["email", "email_verified"] },
      // Its own sign-in pages load a font from the internet.
      features: { devInteractions: { enabled: false } },
      findAccount: (_, sub) => ({
        accountId: sub,
        claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true }),
      }),
    });
    const protocol = provider.callback();
    server.on("request", async (request, response) => {
      if (!request.url.startsWith("/interaction/")) return protocol(request, response);
      if (request.method === "GET") {
        const form = '<form method="post"><label>Subject<input name="subject"></label><button>Log in</button></form>';
        return response.setHeader("content-type", "text/html").end(`<link rel="icon" href="data:,">${form}`);
      }
      const accountId = new URLSearchParams(await text(request)).get("subject");
      const grant = new provider.Grant({ accountId, clientId: client.client_id });
      grant.addOIDCScope("openid email profile");
      const result = { login: { accountId }, consent: { grantId: await grant.save() } };
      await provider.interactionFinished(request, response, result);
    });
  }

  const flags = {
    "--oidc-issuer": issuer,
    "--oidc-client-id": client.client_id,
    "--oidc-client-secret-file": file("secret", client.client_secret),
    "--oidc-name": "Example ID",
  };
  return { issuer, flags, serve };
}

/** From the security page to the recovery codes. Returns them, and the authenticator app. */
export async function setUpSecondFactor(person) {
  await person.press("Set up");
  await person.look("second-factor");
  const app = new TOTP({ secret: await person.snippet("Key") });
  await person.submit({ Code: app.generate() }, "Turn on");
  await person.look("recovery-codes");
  const recoveryCodes = (await person.snippet("Recovery codes")).split("\n");
  await person.press("Done");
  return { app, recoveryCodes };
}
