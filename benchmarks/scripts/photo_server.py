"""Serves a folder's photos from memory on loopback, at little cost, and prints its address: photo_server.py FOLDER."""

import asyncio
import json
import sys
from contextlib import closing, suppress
from pathlib import Path


def reply(status: str, body: bytes) -> bytes:
    return f"HTTP/1.1 {status}\r\nContent-Type: image/jpeg\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


async def serve(folder: Path) -> None:
    replies = {f"/{file.name}".encode(): reply("200 OK", file.read_bytes()) for file in folder.iterdir()}

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                request = await reader.readuntil(b"\r\n\r\n")
                writer.write(replies.get(request.split()[1]) or reply("404 Not Found", b""))
                await writer.drain()

    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024)
    print(json.dumps(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"), flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1])))
