"""Listens for the console. Its libraries are imported at the first request: unused, it costs no memory."""

import select
import socket
import threading
from collections.abc import Callable
from typing import Any

lazy import uvicorn

from tminus.core.logs import log
from tminus.runners.listing import Listing
from tminus.store.repository import Repository
lazy from tminus.web.app import make_app
lazy from tminus.web.site import Site

_CLOSING_SECONDS = 3


class Console:
    def __init__(
        self, repository: Repository, listing: Callable[[], Listing], is_scheduling: Callable[[], bool]
    ) -> None:
        self._web, self._service = repository.settings.web, (repository, listing, is_scheduling)
        self._server: Any = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="console", daemon=True)
        if not self._web.enabled:
            return
        host, is_v6 = self._web.host, ":" in self._web.host
        try:
            family = socket.AF_INET6 if is_v6 else socket.AF_INET
            self._socket = socket.create_server((host, self._web.port), family=family)
        except OSError as error:  # the night's loads matter more
            log.error("there is no console; set another port under [web]", port=self._web.port, reason=error)
            return
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        log.info("console", url=f"http://{f'[{host}]' if is_v6 else host}:{self._socket.getsockname()[1]}")
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        if self._server:
            self._server.should_exit = True
            self._thread.join(_CLOSING_SECONDS + 1)

    def _serve(self) -> None:
        while not select.select([self._socket], [], [], 1)[0]:
            if self._closed.is_set():
                self._socket.close()
                return
        with self._socket, (site := Site(*self._service)).repository:
            config = uvicorn.Config(
                make_app(site),
                log_config=None,
                access_log=False,
                server_header=False,
                lifespan="off",
                forwarded_allow_ips=self._web.trusted_proxies,
                timeout_graceful_shutdown=_CLOSING_SECONDS,
            )
            self._server = uvicorn.Server(config)
            self._server.run([self._socket])
