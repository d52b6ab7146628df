// A proxy on loopback that adds a bearer token, for the conformance suite, which cannot send one.
// Usage: LONGARM_TOKEN=... node add-token.mjs HOST:PORT. It prints its own address.
import { once } from "node:events";
import { createServer, request } from "node:http";
import { pipeline } from "node:stream";

const [upstream] = process.argv.slice(2);
const proxy = createServer().listen(0, "127.0.0.1");
await once(proxy, "listening");
const own = `127.0.0.1:${proxy.address().port}`;

proxy.on("request", (incoming, outgoing) => {
  const headers = { ...incoming.headers, authorization: `Bearer ${process.env.LONGARM_TOKEN}` };
  // Any other Host or Origin passes as it is, since refusing it is Longarm's job.
  for (const name of ["host", "origin"]) if (name in headers) headers[name] = headers[name].replace(own, upstream);
  const forwarded = request(`http://${upstream}`, { path: incoming.url, method: incoming.method, headers }, (reply) => {
    outgoing.writeHead(reply.statusCode, reply.headers).flushHeaders();
    pipeline(reply, outgoing, () => {});
  });
  incoming.pipe(forwarded).on("error", () => outgoing.destroy());
});
console.log(own);
