"""Serves a folder on loopback with byte ranges, and prints its port.

It is a process of its own, since GDAL may hold the interpreter while it waits. While the folder has
a file ``fault`` that says "403 5000", each request for bytes from 5000 on gets that status; with
"stall 5000", no answer. A request with no range counts as one for byte 0.
"""

import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        with (FOLDER / "requests").open("a") as log:
            print(self.command, self.path, self.headers["Range"], file=log)
        path = FOLDER / Path(self.path.partition("?")[0]).name
        first, last = map(int, self.headers.get("Range", f"bytes=0-{2**40}")[6:].split("-"))
        if (FOLDER / "fault").exists():
            fault, start = (FOLDER / "fault").read_text().split()
            if not path.is_file() if start == "sidecars" else first >= int(start):
                return time.sleep(600) if fault == "stall" else self.send_error(int(fault))
        if not path.is_file():
            return self.send_error(404)
        content = path.read_bytes()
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


if __name__ == "__main__":
    FOLDER = Path(sys.argv[1])
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
