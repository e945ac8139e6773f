"""Inference: running a model on tiles, with OpenVINO on a CPU or with Torch on a GPU."""

from aerofield.models.modelfile import Model
from aerofield.runtime.base import ChipRuntime
from aerofield.runtime.devices import Device


def load_runtime(
    model: Model, device: Device, tile: int, cores: int, batch: int = 1
) -> ChipRuntime:
    """Prepare ``model`` to run on square images of ``tile`` pixels, from ``cores`` threads.

    ``batch`` is how many images a CPU takes at once: 1 for tiles, and several for small chips.
    """
    if device.name == "cpu":
        from aerofield.runtime.openvino_runtime import OpenVinoRuntime

        return OpenVinoRuntime(model, device.precision, tile, cores, batch)
    from aerofield.runtime.torch_runtime import TorchRuntime, gpu_batch_size

    size = batch if device.name == "torch-cpu" else gpu_batch_size(tile)
    return TorchRuntime(model, device, size)
