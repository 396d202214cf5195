"""A slow link before a loopback port. It counts the round trips that clients make."""

import asyncio
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from tests.support.server import HOST


@dataclass
class Link:
    target_port: int
    one_way_seconds: float
    port: int = 0
    round_trips: int = 0

    async def serve(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection(HOST, self.target_port, limit=1 << 20)
        client_spoke_last = False

        def note(is_client):
            nonlocal client_spoke_last
            self.round_trips += client_spoke_last and not is_client
            client_spoke_last = is_client

        await asyncio.gather(
            self._carry(from_client, to_server, lambda: note(True)),
            self._carry(from_server, to_client, lambda: note(False)),
        )

    async def _carry(self, reader, writer, note):
        loop, on_their_way = asyncio.get_running_loop(), asyncio.Queue()

        async def deliver():
            while True:
                due, data = await on_their_way.get()
                await asyncio.sleep(due - loop.time())
                if not data:
                    return writer.close()
                writer.write(data)

        delivery = asyncio.create_task(deliver())
        with suppress(OSError):
            while data := await reader.read(1 << 20):
                note()
                on_their_way.put_nowait((loop.time() + self.one_way_seconds, data))
        on_their_way.put_nowait((0, b""))
        await delivery


@contextmanager
def slow_link(port, round_trip_seconds):
    link, loop = Link(port, round_trip_seconds / 2), asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(link.serve, HOST, 0, limit=1 << 20))
    link.port = server.sockets[0].getsockname()[1]
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield link
    finally:
        loop.call_soon_threadsafe(server.close)
