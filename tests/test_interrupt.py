"""Ctrl-C while a server has stalled."""

import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.helpers import COMMAND, write_raster

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows cannot send one process Ctrl-C")

PATIENCE_SECONDS = 12
"""Well short of any timeout of GDAL's, and long enough for a busy machine."""
IN_PYTHON = """
import os, sys, aerofield
try:
    aerofield.scan(*sys.argv[1:])
except KeyboardInterrupt:
    os._exit(7)
"""


class Stalling(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/a.tif":
            return self.stall() if self.server.stalls_from is None else self.send_error(404)
        content = self.server.content
        first, last = map(int, self.headers.get("Range", f"bytes=0-{len(content)}")[6:].split("-"))
        if self.server.stalls_from is not None and first >= self.server.stalls_from:
            return self.stall()
        part = content[first : last + 1]
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Content-Length", str(len(part)))
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(part)

    do_HEAD = do_GET

    def stall(self):
        self.server.has_stalled.set()
        self.server.is_over.wait()


@pytest.fixture
def server(tmp_path_factory, pixels, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    path = write_raster(tmp_path_factory.mktemp("served") / "a.tif", pixels, driver="COG")
    with ThreadingHTTPServer(("127.0.0.1", 0), Stalling) as server:
        server.content, server.url = (
            path.read_bytes(),
            f"http://127.0.0.1:{server.server_port}/a.tif",
        )
        server.has_stalled, server.is_over = threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.is_over.set()
        server.shutdown()


def interrupt(server, command):
    def hear_ctrl_c():  # which a shell's background job inherits as ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c
    ) as process:
        try:
            assert server.has_stalled.wait(120)
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=PATIENCE_SECONDS)[1]
        finally:
            process.kill()
    return process.returncode, said


@pytest.mark.parametrize("stalls_from", [0, 100_000], ids=["opening", "reading"])
def test_the_command_ends_soon(tmp_path, server, stalls_from):
    server.stalls_from = stalls_from
    status, said = interrupt(server, [*COMMAND, "scan", server.url, "-o", tmp_path / "out.gpkg"])
    assert (status, said.count("Stopped"), "Traceback" in said) == (130, 1, False)


def test_the_command_ends_though_rasterio_holds_the_interpreter(tmp_path, server):
    server.stalls_from = None  # but at the first sidecar that GDAL looks for
    status, said = interrupt(server, [*COMMAND, "scan", server.url, "-o", tmp_path / "out.gpkg"])
    assert status in (130, -signal.SIGKILL)
    assert said.count("Stopped") == 1


def test_python_gets_its_interrupt_while_threads_are_reading(tmp_path, server):
    server.stalls_from = 100_000
    command = [sys.executable, "-c", IN_PYTHON, server.url, tmp_path / "out.gpkg"]
    assert interrupt(server, command)[0] == 7
