// The running Longarm, as the account's owner uses it. The Rust test that starts these checks passes it in STAGE.
import assert from "node:assert/strict";

const { url, ownerCookie, serverId } = JSON.parse(process.env.STAGE);
const SCOPES = ["servers:read", "servers:exec"].map((scope) => ["scopes", scope]);

/** How every check's calls name the server. */
export const server_id = "web-1";

function open(address, options = {}) {
  return fetch(new URL(address, url), { ...options, headers: { cookie: ownerCookie }, redirect: "manual" });
}

async function textOf(request) {
  const response = await request;
  const text = await response.text();
  assert.equal(response.status, 200, text);
  return text;
}

async function submit(path, fields) {
  const [, csrf] = (await textOf(open(path))).match(/name="csrf" value="([^"]+)"/);
  return open(path, { method: "POST", body: new URLSearchParams([["csrf", csrf], ...fields]) });
}

function unescape(html) {
  return html.replaceAll("&quot;", '"').replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
}

/** The steps that a page prints for a client, each an instruction and a text to copy. */
function settingsOn(page, client) {
  const snippets = [
    ...page.matchAll(/<p>([^<]*)<\/p><div class="snippet"><pre [^>]*aria-label="([^"]+)"[^>]*><code>([^<]*)</g),
  ];
  const named = (name) =>
    snippets
      .filter(([, , label]) => label.replace(/, step \d+$/, "") === name)
      .map(([, instruction, , text]) => ({ instruction: unescape(instruction), text: unescape(text) }));
  assert.notEqual(named(client).length, 0, `no settings are printed for ${client}`);
  return { connect: named(client), unattended: named(`${client}, unattended`) };
}

function newTokenPage(name) {
  return textOf(submit("/account/api-tokens/new", [["name", name], ...SCOPES]));
}

export async function settingsWithNewToken(client) {
  return settingsOn(await newTokenPage(client), client);
}

export async function settingsForSignIn(client) {
  return settingsOn(await textOf(open("/account/assistants")), client);
}

/** Does what a person does in the browser that a client opened: ticks running commands, and allows it. */
export async function consent(authorizationUrl) {
  const asked = await open(authorizationUrl);
  assert.match(
    asked.headers.get("location") ?? "",
    /^\/account\/consent\//,
    `${authorizationUrl}\n${await asked.text()}`,
  );
  const allowed = await submit(asked.headers.get("location"), SCOPES);
  const callback = new URL(allowed.headers.get("location"));
  assert.match(callback.hostname, /^(localhost|127\.0\.0\.1)$/);
  await fetch(callback, { redirect: "manual" });
}

const [checkersToken] = (await newTokenPage("checks")).match(/lga_\w+/);

export function newFileName() {
  return `file-${crypto.randomUUID()}`;
}

/** A file in root's home on the server, read over REST and so past every client. Empty if there is none. */
export async function fileOnServer(name) {
  const reply = fetch(`${url}/api/v1/servers/${serverId}/exec`, {
    method: "POST",
    headers: { authorization: `Bearer ${checkersToken}`, "content-type": "application/json" },
    body: JSON.stringify({ command: `test ! -e ${name} || cat ${name}` }),
  });
  const result = JSON.parse(await textOf(reply));
  assert.equal(result.exit_code, 0);
  return result.stdout;
}
