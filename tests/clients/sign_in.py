"""The official Python client with its own OAuth code, which knows nothing but the URL.

Usage: python sign_in.py URL legacy|auto NAME

Each line of input is JSON: the arguments of a command to run, or "revoke". Each gets a line of JSON in answer,
which an {"open": URL} precedes when the client wants a browser.
"""

import asyncio
import json
import sys

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client


def say(message):
    print(json.dumps(message), flush=True)


async def open_url(url):
    say({"open": url})


def http_client(**options):
    return httpx2.AsyncClient(timeout=60, trust_env=False, **options)


async def main(url, mode, name):
    auth = BrowserAuth(name, open_url=open_url, http_client_factory=http_client)
    stored = auth.for_server(url)
    async with http_client(auth=auth) as http:
        while line := await asyncio.to_thread(sys.stdin.readline):
            request = json.loads(line)
            if request == "revoke":
                say({"revoked": await stored.delete_tokens()})
                continue
            async with Client(streamable_http_client(url, http_client=http), mode=mode) as client:
                result = await client.call_tool("run_server_command", request)
                tokens = await stored.get_tokens()
                say(
                    {
                        "revision": client.protocol_version,
                        "result": result.structured_content,
                        "access": tokens.access_token,
                        "refresh": tokens.refresh_token,
                    }
                )


asyncio.run(main(*sys.argv[1:]))
