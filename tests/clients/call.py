"""Works on a server through the official Python client, and prints what it saw as JSON.

Usage: LONGARM_TOKEN=... python call.py URL legacy|auto
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def visit(client):
    progress = []

    async def note_progress(value, _total, _message):
        progress.append(value)

    # Once it has the list, the client checks each result against its tool's output schema.
    tools = (await client.list_tools()).tools
    listing = await client.call_tool("list_servers", {})
    server = {"server_id": listing.structured_content["servers"][0]["id"]}

    async def run(**arguments):
        return await client.call_tool("run_server_command", server | arguments, progress_callback=note_progress)

    return {
        "revision": client.protocol_version,
        "tools": [tool.name for tool in tools],
        "server": (await client.call_tool("get_server", server)).structured_content,
        "quick": (await run(command="echo Ж; exit 3")).structured_content,
        "slow": (await run(command="sleep 600", timeout_seconds=4)).structured_content,
        "refused": (await run(command=" ")).content[0].text,
        "progress": len(progress),
    }


async def main(url, mode):
    headers = {"Authorization": f"Bearer {os.environ['LONGARM_TOKEN']}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        print(json.dumps(await visit(client)))


asyncio.run(main(*sys.argv[1:]))
