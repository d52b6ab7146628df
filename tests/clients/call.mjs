// Works on a server through one of the official TypeScript clients, and prints what it saw as JSON.
// Usage: LONGARM_TOKEN=... node call.mjs URL legacy|auto|sdk
const [url, mode] = process.argv.slice(2);
const info = { name: "longarm-tests", version: "0" };

async function currentClient() {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const client = new Client(info, mode === "auto" ? { versionNegotiation: { mode } } : {});
  return { client, Transport: StreamableHTTPClientTransport, call: (tool, options) => client.callTool(tool, options) };
}

async function firstSdk() {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const client = new Client(info);
  const call = (tool, options) => client.callTool(tool, undefined, options);
  return { client, Transport: StreamableHTTPClientTransport, call };
}

const { client, Transport, call } = await (mode === "sdk" ? firstSdk() : currentClient());
const headers = { Authorization: `Bearer ${process.env.LONGARM_TOKEN}` };
const transport = new Transport(new URL(url), { requestInit: { headers } });
await client.connect(transport);

// Once it has the list, the client checks each result against its tool's output schema.
const { tools } = await client.listTools();
const listing = await call({ name: "list_servers", arguments: {} });
const server_id = listing.structuredContent.servers[0].id;
const run = (input, options) => call({ name: "run_server_command", arguments: { server_id, ...input } }, options);

let progress = 0;
const seen = {
  revision: transport.protocolVersion,
  tools: tools.map((tool) => tool.name),
  server: (await call({ name: "get_server", arguments: { server_id } })).structuredContent,
  quick: (await run({ command: "echo Ж; exit 3" })).structuredContent,
  slow: (await run({ command: "sleep 600", timeout_seconds: 4 }, { onprogress: () => progress++ })).structuredContent,
  refused: (await run({ command: " " })).content[0].text,
};
console.log(JSON.stringify({ ...seen, progress }));
await client.close();
