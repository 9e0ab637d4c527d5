"""Receivers on loopback that answer as a test tells them to: one for HTTP and one for mail."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import StreamRequestHandler, ThreadingTCPServer


@contextmanager
def serving(handler):
    """`answer(recipient, text)` gives a status, or None to accept. `taken` has those accepted."""
    with ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        server.answer, server.taken = lambda recipient, text: None, []
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Http(BaseHTTPRequestHandler):
    """The recipient is the path and query."""

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if not (status := self.server.answer(self.path, text)):
            self.server.taken.append((self.path, text))
        self.send_response(status or 200)
        self.end_headers()
        self.wfile.write(b'{"requestId": "not-an-alert-id"}')

    def log_message(self, *_):
        pass


class Smtp(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        recipients = []
        for line in self.rfile:
            verb, status = line[:4].upper(), 250
            if verb == b"MAIL":
                recipients = []
            elif verb == b"RCPT":
                name = line.decode().partition("<")[2].partition("@")[0]
                status = self.server.answer(name, "") or 250
                recipients += [name] if status == 250 else []
            elif verb == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n")).decode()
                self.server.taken += [(name, text) for name in recipients]
            self.wfile.write(b"%d so be it\r\n" % status)
