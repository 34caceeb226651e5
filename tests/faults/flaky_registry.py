"""A proxy in front of the real registry that fails on command."""

import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.stack.servers import HOST

MOODS = ("down", "slow", 401, 429, 500)


class FlakyRegistry(ThreadingHTTPServer):
    def __init__(self, upstream):
        super().__init__((HOST, 0), _Handler)
        self.url = f"http://{HOST}:{self.server_port}"
        self.upstream = httpx.Client(base_url=upstream, timeout=60)
        self.mood = None
        self.answered = Counter()
        """Requests that are over, by the mood that they met."""
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        """Killed workers leave broken connections."""

    def server_close(self):
        self.shutdown()
        self.upstream.close()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        mood = self.server.mood
        self.answer(self.rfile.read(int(self.headers.get("Content-Length", 0))), mood)
        self.server.answered[mood] += 1

    def answer(self, body, mood):
        if mood == "down":
            self.close_connection = True
            return
        if isinstance(mood, int):
            status, content = mood, b"not JSON"
        else:
            headers = {"Content-Type": "application/json"}
            reply = self.server.upstream.request(
                self.command, self.path, content=body, headers=headers
            )
            status, content = reply.status_code, reply.content
        if mood == "slow":  # The write went through, and its answer comes too late.
            time.sleep(3)
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = relay

    def log_message(self, *_):
        pass
