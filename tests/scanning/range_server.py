"""Serves a folder on loopback with byte ranges, and prints its port. A process of its own, since
GDAL may hold the interpreter while it waits. While a file ``failures`` exists, each ranged request
past the header takes a byte from it and fails."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[1])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, failures = FOLDER / Path(self.path.partition("?")[0]).name, FOLDER / "failures"
        if not path.is_file():
            return self.send_error(404)
        content = path.read_bytes()
        first, last = map(int, self.headers.get("Range", f"bytes=0-{len(content)}")[6:].split("-"))
        if first > 100_000 and failures.exists() and (left := failures.read_bytes()):
            failures.write_bytes(left[1:])
            return self.send_error(503)
        part = content[first : last + 1]
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Content-Length", str(len(part)))
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
        self.send_header("ETag", str(path.stat().st_mtime_ns))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(part)

    do_HEAD = do_GET


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
