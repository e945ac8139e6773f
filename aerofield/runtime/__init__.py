"""The runtimes that execute a model."""

from aerofield.models.modelfile import Model
from aerofield.runtime.base import ChipRuntime
from aerofield.runtime.devices import Device


def load_runtime(
    model: Model, device: Device, tile: int, cores: int, batch: int = 1
) -> ChipRuntime:
    """``batch`` is how many pictures a CPU takes at once: several, if they are small."""
    if device.name == "cpu":
        from aerofield.runtime.openvino_runtime import OpenVinoRuntime

        return OpenVinoRuntime(model, device.precision, tile, cores, batch)
    from aerofield.runtime.torch_runtime import TorchRuntime

    return TorchRuntime(model, device, batch)
