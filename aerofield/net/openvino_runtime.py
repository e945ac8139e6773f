"""FieldNet on a CPU, through OpenVINO. Once a model is cached, this needs no Torch."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from queue import LifoQueue
from typing import Any

import numpy as np

from aerofield import __version__
from aerofield.errors import ModelError
from aerofield.net.cache import cached
from aerofield.net.modelfile import Model
from aerofield.net.runtime import Tile, gather_cells, live_limits
from aerofield.tiling.mosaic import Cells

CONVERTER = "openvino.tools.ovc"


def import_openvino() -> Any:
    """Import it without its model converter, which reports every import to its maker."""
    is_hidden = sys.modules.setdefault(CONVERTER, None) is None  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if is_hidden:
            sys.modules.pop(CONVERTER, None)
    return openvino


class OpenVinoRuntime:
    """One single-threaded stream a core, each on a tile of its own."""

    batch_size = 1

    def __init__(self, model: Model, precision: str, tile: int, cores: int) -> None:
        openvino = import_openvino()
        core = openvino.Core()
        config = {
            "PERFORMANCE_HINT": "THROUGHPUT",
            "NUM_STREAMS": cores,
            "INFERENCE_NUM_THREADS": cores,
            "ENABLE_CPU_PINNING": False,
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
        }
        graph_key = (__version__, model.digest, precision == "int8", tile)

        def compile_graph() -> Any:
            graph = cached(graph_key, lambda: _export(model, precision == "int8", tile))
            return core.compile_model(core.read_model(graph), "CPU", config)

        processor = core.get_property("CPU", "FULL_DEVICE_NAME")
        blob_key = (*graph_key, precision, openvino.__version__, processor)
        blob = cached(blob_key, lambda: compile_graph().export_model().getvalue())
        try:
            self.compiled = core.import_model(blob, "CPU", config)
        except RuntimeError:  # a shared home, and a like-named processor with other instructions
            self.compiled = compile_graph()
        layout = model.spec.layout
        self._vote_channels = layout.vote_channels(np.arange(len(layout.classes)))
        self._requests: LifoQueue[Request] = LifoQueue()
        for _ in range(2 * cores):
            self._requests.put(Request(self.compiled))

    def live_cells(self, tiles: Sequence[Tile], floor: float) -> list[list[Cells]]:
        (tile,) = tiles
        request = self._requests.get()
        try:
            return [[self._live(field, floor) for field in request.run(tile.rgb)]]
        finally:
            self._requests.put(request)

    def _live(self, field: Any, floor: float) -> Cells:
        limits = live_limits(len(self._vote_channels), field.shape[3], floor, field.shape[2])
        live = np.flatnonzero(field.reshape(-1, len(limits)) > limits)
        return gather_cells(field, live, self._vote_channels)[0]


class Request:
    """Owns its arrays from the start: two threads that each make a first tensor can deadlock."""

    def __init__(self, compiled: Any) -> None:
        openvino, self._request = import_openvino(), compiled.create_infer_request()
        self._input = np.zeros(compiled.input().shape, np.uint8)
        self._fields = [np.empty(port.shape, np.float32) for port in compiled.outputs]
        ports = compiled.input(), *compiled.outputs
        for port, array in zip(ports, (self._input, *self._fields), strict=True):
            self._request.set_tensor(port, openvino.Tensor(array, shared_memory=True))

    def run(self, rgb: Any) -> list[Any]:
        """The fields are overwritten by the next run."""
        self._input[0] = rgb
        self._request.start_async()
        self._request.wait()
        return self._fields


def _export(model: Model, is_int8: bool, tile: int) -> bytes:
    """In a process of its own, so that Torch's memory is given back before the scan begins."""
    with tempfile.TemporaryDirectory(prefix="aerofield-") as folder:
        source, graph = Path(folder, f"{model.name}.safetensors"), Path(folder, "graph.onnx")
        source.write_bytes(model.content)
        arguments = [str(source), str(graph), str(tile), "int8" if is_int8 else "float"]
        command = [sys.executable, "-P", "-m", "aerofield.net.onnx_export", *arguments]
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
        if done.returncode:
            cause = (done.stderr.strip() or f"exit status {done.returncode}").splitlines()[-1]
            raise ModelError(f"Cannot prepare the model {model.name} for the CPU: {cause}")
        return graph.read_bytes()
