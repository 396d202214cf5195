"""Receives alerts and heartbeats on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook(ThreadingHTTPServer):
    """While `is_down`, it answers 503."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Request)
        self.alerts, self.beats, self.is_down = [], 0, False
        self.address = f"127.0.0.1:{self.server_port}/a-token-that-must-stay-secret"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def titles(self):
        return [alert["title"].removeprefix("tminus: ") for alert in self.alerts]

    def __exit__(self, *_error):
        self.shutdown()
        self.server_close()


class _Request(BaseHTTPRequestHandler):
    def do_POST(self):
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not (is_down := self.server.is_down):
            self.server.alerts.append(alert)
        self._answer(503 if is_down else 200)

    def do_GET(self):
        self.server.beats += 1
        self._answer(200)

    def _answer(self, status):
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_parts):
        pass
