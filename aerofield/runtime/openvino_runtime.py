"""Inference on a CPU, with OpenVINO."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from queue import LifoQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aerofield._version import __version__
from aerofield.boxes import Ints
from aerofield.errors import ModelError, error_summary
from aerofield.models.calibration import scalar_logit
from aerofield.models.modelfile import Model
from aerofield.runtime.base import GRAPH_VERSION, NO_CELLS, Tile, pad_batch
from aerofield.runtime.cache import cached
from aerofield.runtime.readout import LOGIT_STEP, ZERO_LOGIT, Readout, readouts
from aerofield.tiling.mosaic import Cells

CONVERTER = "openvino.tools.ovc"


def import_openvino() -> Any:
    """Import OpenVINO without its model converter, which reports every import to its maker."""
    is_hidden = sys.modules.setdefault(CONVERTER, None) is None  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if is_hidden:
            sys.modules.pop(CONVERTER, None)
    return openvino


class OpenVinoRuntime:
    """A ``ChipRuntime`` with one single-threaded stream a core, each on a tile of its own.

    The compiled model is cached, for each tile size, precision and processor.
    """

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

        @cache
        def compile_graph() -> Any:
            graph = _graph(model, self._is_int8, tile, batch)
            try:
                return core.compile_model(core.read_model(graph), "CPU", config)
            except RuntimeError as error:
                raise ModelError(
                    f"OpenVINO cannot run the model {model.name} ({error_summary(error)[-200:]}): "
                    "use the device torch-cpu, or a GPU"
                ) from error

        versions = __version__, GRAPH_VERSION, openvino.__version__
        processor = core.get_property("CPU", "FULL_DEVICE_NAME")
        key = (versions, processor, model.digest, precision, tile, batch)
        blob = cached(key, lambda: compile_graph().export_model().getvalue())
        try:
            is_new = compile_graph.cache_info().currsize
            self.compiled = compile_graph() if is_new else core.import_model(blob, "CPU", config)
        except RuntimeError:  # a shared home, and a like-named processor with other instructions
            self.compiled = compile_graph()
        self._readouts = readouts(model, self._is_int8)
        self._requests: LifoQueue[Request] = LifoQueue()
        for _ in range(2 * cores):
            self._requests.put(Request(self.compiled))

    def predict(self, tiles: Sequence[Tile], floor: float) -> list[list[Cells]]:
        """Return, per stride, the one tile's cells whose Center Field is above ``floor``."""
        (tile,) = tiles
        limit = scalar_logit(floor)
        if self._is_int8:
            limit = round(limit / LOGIT_STEP) + ZERO_LOGIT
        strides = len(self._readouts)
        with self._running(tile.rgb[None]) as outputs:
            parts = zip(outputs[:strides], outputs[strides:], self._readouts, strict=True)
            return [
                [_live(logits[0] > limit, features[0], read) for logits, features, read in parts]
            ]

    def predict_centres(self, images: Sequence[NDArray[np.uint8]], class_ids: Ints) -> Cells:
        """Return the centre cell of each chip, in its own class."""
        with self._running(pad_batch(images, self.batch_size)) as outputs:
            return self._readouts[-1].predict_centres(class_ids, outputs[-1])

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
    rows, cols, class_ids = np.unravel_index(places, is_live.shape)
    return readout.cells(class_ids, rows, cols, features[rows, cols])


class Request:
    """An inference request with output arrays of its own, for one thread at a time.

    It makes its tensors at the start, since two threads that each make a first one can deadlock.
    """

    def __init__(self, compiled: Any) -> None:
        self._tensor = partial(import_openvino().Tensor, shared_memory=True)
        self._request = compiled.create_infer_request()
        self._outputs = [np.empty(o.shape, o.element_type.to_dtype()) for o in compiled.outputs]
        for port, array in zip(compiled.outputs, self._outputs, strict=True):
            self._request.set_tensor(port, self._tensor(array))

    def run(self, batch: Any) -> list[Any]:
        """Run the network on a batch, and return outputs that the next run overwrites."""
        self._request.set_input_tensor(self._tensor(batch))
        self._request.start_async()
        self._request.wait()
        return self._outputs


def _graph(model: Model, is_int8: bool, tile: int, batch: int) -> bytes:
    """Return the model as ONNX. A scan that finds it compiled never imports that."""
    from aerofield.runtime.graph import float_graph
    from aerofield.runtime.quantize import quantize

    graph = float_graph(model, tile, batch)
    if is_int8:
        quantize(graph.graph, model.spec.int8_ranges)
    return bytes(graph.SerializeToString())
