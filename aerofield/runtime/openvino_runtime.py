"""FieldNet on a CPU, through OpenVINO. Once a model is cached, this needs no Torch."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from queue import LifoQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aerofield._version import __version__
from aerofield.boxes import Ints
from aerofield.errors import ModelError
from aerofield.models.calibration import scalar_logit
from aerofield.models.modelfile import Model
from aerofield.runtime.base import NO_CELLS, Tile, pad_batch
from aerofield.runtime.cache import cached
from aerofield.runtime.readout import LOGIT_STEP, ZERO_LOGIT, Readout, readouts
from aerofield.tiling.mosaic import Cells

CONVERTER = "openvino.tools.ovc"
GRAPH_VERSION = 2
"""Raise it when the exported graph changes, so that no cached one is used."""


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

    def __init__(self, model: Model, precision: str, tile: int, cores: int, batch: int = 1) -> None:
        self.batch_size, self._is_int8 = batch, precision == "int8"
        openvino = import_openvino()
        core = openvino.Core()
        config = {
            "PERFORMANCE_HINT": "THROUGHPUT",
            "NUM_STREAMS": cores,
            "INFERENCE_NUM_THREADS": cores,
            "ENABLE_CPU_PINNING": False,
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
        }
        graph_key = (__version__, GRAPH_VERSION, model.digest, self._is_int8, tile, batch)

        def compile_graph() -> Any:
            graph = cached(graph_key, lambda: _export(model, self._is_int8, tile, batch))
            return core.compile_model(core.read_model(graph), "CPU", config)

        processor = core.get_property("CPU", "FULL_DEVICE_NAME")
        blob_key = (*graph_key, precision, openvino.__version__, processor)
        blob = cached(blob_key, lambda: compile_graph().export_model().getvalue())
        try:
            self.compiled = core.import_model(blob, "CPU", config)
        except RuntimeError:  # a shared home, and a like-named processor with other instructions
            self.compiled = compile_graph()
        self._readouts = readouts(model, self._is_int8)
        self._requests: LifoQueue[Request] = LifoQueue()
        for _ in range(2 * cores):
            self._requests.put(Request(self.compiled))

    def predict(self, tiles: Sequence[Tile], floor: float) -> list[list[Cells]]:
        (tile,) = tiles
        limit = (
            round(scalar_logit(floor) / LOGIT_STEP) + ZERO_LOGIT
            if self._is_int8
            else scalar_logit(floor)
        )
        strides = len(self._readouts)
        with self._running(tile.rgb[None]) as outputs:
            parts = zip(outputs[:strides], outputs[strides:], self._readouts, strict=True)
            return [
                [_live(logits[0] > limit, features[0], read) for logits, features, read in parts]
            ]

    def predict_centres(self, pictures: Sequence[NDArray[np.uint8]], planes: Ints) -> Cells:
        with self._running(pad_batch(pictures, self.batch_size)) as outputs:
            return self._readouts[-1].predict_centres(planes, outputs[-1])

    @contextmanager
    def _running(self, batch: NDArray[np.uint8]) -> Iterator[list[Any]]:
        request = self._requests.get()
        try:
            yield request.run(batch)
        finally:
            self._requests.put(request)


def _live(is_live: Any, features: Any, readout: Readout) -> Cells:
    if not len(places := np.flatnonzero(is_live)):
        return NO_CELLS
    rows, cols, planes = np.unravel_index(places, is_live.shape)
    return readout.cells(planes, rows, cols, features[rows, cols])


class Request:
    """Makes its first tensors at the start: two threads that each make a first one can deadlock."""

    def __init__(self, compiled: Any) -> None:
        self._tensor = partial(import_openvino().Tensor, shared_memory=True)
        self._request = compiled.create_infer_request()
        self._outputs = [np.empty(o.shape, o.element_type.to_dtype()) for o in compiled.outputs]
        for port, array in zip(compiled.outputs, self._outputs, strict=True):
            self._request.set_tensor(port, self._tensor(array))

    def run(self, batch: Any) -> list[Any]:
        """The outputs are overwritten by the next run."""
        self._request.set_input_tensor(self._tensor(batch))
        self._request.start_async()
        self._request.wait()
        return self._outputs


def _export(model: Model, is_int8: bool, tile: int, batch: int) -> bytes:
    """In a process of its own, so that Torch's memory is given back before the scan begins."""
    with tempfile.TemporaryDirectory(prefix="aerofield-") as folder:
        source, graph = Path(folder, f"{model.name}.safetensors"), Path(folder, "graph.onnx")
        source.write_bytes(model.content)
        arguments = map(str, (source, graph, tile, batch, "int8" if is_int8 else "float"))
        command = [sys.executable, "-P", "-m", "aerofield.runtime.onnx_export", *arguments]
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
        if done.returncode:
            cause = (done.stderr.strip() or f"exit status {done.returncode}").splitlines()[-1]
            raise ModelError(f"Cannot prepare the model {model.name} for the CPU: {cause}")
        return graph.read_bytes()
