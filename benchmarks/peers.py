"""What aerofield is timed against. Each is a whole process: ``python peers.py NAME ARGUMENT...``.

The YOLO networks have random weights. They cost the same to run as trained ones, and find nothing
to merge, which favours them.
"""

import os
import sys
import time

os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
SLICE, STEP, CLASSES = 1024, 824, 15


def prepare(folder: str) -> None:
    """Write the two networks. Not timed."""
    import torch
    from ultralytics import settings
    from ultralytics.nn.tasks import OBBModel

    settings.update({"sync": False})
    eleven = OBBModel("yolo11n-obb.yaml", nc=CLASSES, verbose=False)
    torch.save({"model": eleven, "train_args": {"task": "obb"}}, f"{folder}/yolo11n-obb.pt")
    net = OBBModel("yolo26n-obb.yaml", nc=CLASSES, verbose=False).eval().fuse(verbose=False)
    head = net.model[-1]
    head.export, head.format = True, "onnx"
    example = torch.zeros(1, 3, SLICE, SLICE)
    torch.onnx.export(net, (example,), f"{folder}/yolo26n-obb.onnx", dynamo=False, opset_version=18)


def yolo26(folder: str, scene: str) -> None:
    """OpenVINO at its default precision, two streams, bytes scaled inside the graph."""
    sys.modules["openvino.tools.ovc"] = None  # it would send a usage event
    import openvino
    import rasterio
    from openvino.preprocess import PrePostProcessor
    from rasterio.windows import Window

    core = openvino.Core()
    core.set_property({"CACHE_DIR": f"{folder}/openvino"})
    steps = PrePostProcessor(core.read_model(f"{folder}/yolo26n-obb.onnx"))
    steps.input().tensor().set_element_type(openvino.Type.u8)
    steps.input().preprocess().convert_element_type(openvino.Type.f32).scale(255.0)
    compiled = core.compile_model(
        steps.build(), "CPU", {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": 2}
    )
    queue, found = openvino.AsyncInferQueue(compiled, 4), []
    queue.set_callback(lambda request, _: found.append(request.get_output_tensor(0).data.shape))
    with rasterio.open(scene) as dataset:
        rows, cols = ([*range(0, side - SLICE, STEP), side - SLICE] for side in dataset.shape)
        for y in rows:
            for x in cols:
                queue.start_async(dataset.read(window=Window(x, y, SLICE, SLICE))[None])
    queue.wait_all()
    assert len(found) == len(rows) * len(cols)


def sahi(folder: str, scene: str) -> None:
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=f"{folder}/yolo11n-obb.pt", device="cpu"
    )
    get_sliced_prediction(scene, model, slice_height=SLICE, slice_width=SLICE, verbose=0)


def count(scene: str) -> None:
    """Print how many different tiles, and how many chips, a scan needs. Not timed."""
    import aerofield
    from aerofield.runtime.openvino_runtime import OpenVinoRuntime

    seen, chips = set(), []
    on_tiles, on_chips = OpenVinoRuntime.predict, OpenVinoRuntime.predict_centres

    def noting_tiles(runtime, tiles, floor):
        seen.update((tile.span, tile.reduction) for tile in tiles)
        return on_tiles(runtime, tiles, floor)

    def noting_chips(runtime, pictures, planes):
        chips.append(len(pictures))
        return on_chips(runtime, pictures, planes)

    OpenVinoRuntime.predict, OpenVinoRuntime.predict_centres = noting_tiles, noting_chips
    aerofield.scan(scene, device="cpu")
    print(len(seen), sum(chips))


def network(tiles: str, chips: str = "0") -> None:
    """aerofield's two networks alone, on so many pictures each. Prints the loops' seconds."""
    from aerofield.detection.chips import SIDE
    from aerofield.detection.loupe import BATCH
    from aerofield.models.modelfile import load_model
    from aerofield.parallel import usable_cores
    from aerofield.runtime.devices import choose_device
    from aerofield.runtime.openvino_runtime import OpenVinoRuntime, import_openvino
    from aerofield.tiling.grid import TileGrid

    model, cores, seconds = load_model(), usable_cores(), 0.0
    precision = choose_device("cpu", None, model).precision
    for net, side, batch, pictures in (
        (model, TileGrid.size, 1, tiles),
        (model.loupe(), SIDE, BATCH, chips),
    ):
        runtime = OpenVinoRuntime(net, precision, side, cores, batch)
        queue = import_openvino().AsyncInferQueue(runtime.compiled, 2 * cores)
        started = time.perf_counter()
        for _ in range(0, int(pictures), batch):
            queue.start_async()
        queue.wait_all()
        seconds += time.perf_counter() - started
    print(seconds)


if __name__ == "__main__":
    {job.__name__: job for job in (prepare, yolo26, sahi, count, network)}[sys.argv[1]](
        *sys.argv[2:]
    )
