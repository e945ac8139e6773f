"""Time whole processes, and print a table: ``python benchmarks/run.py DOTA WORK SUITE...``.

DOTA is a folder with train/ and val/; WORK keeps the scenes made from it. Linux only.
"""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from scenes import Scenes

AEROFIELD = [sys.executable, "-m", "aerofield"]
PEERS = [sys.executable, Path(__file__).with_name("peers.py")]
LARGE, MEDIUM, SMALL = 20_480, 6_144, 1_024
# A child starts with its parent's peak memory, so a small parent stands between.
STOPWATCH = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.check_call(sys.argv[1:])
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""
CLIENT = """
import resource
from aerofield.cli.main import main
main(standalone_mode=False)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""
LOADER = """
import pathlib, sys, time, cv2
from aerofield.models.modelfile import load_model
from aerofield.training.data.batches import Batches
from aerofield.training.recipe import Recipe
cv2.setNumThreads(0)
batches = Batches(pathlib.Path(sys.argv[1]), load_model().spec, Recipe(wide_every=0), range(16), 0)
batches[0]
started = time.perf_counter()
for step in range(50):
    batches[step]
print(16 * 50 / (time.perf_counter() - started))
"""


@dataclass
class Timing:
    seconds: float
    megabytes: float
    printed: str


def timed(command: list) -> Timing:
    stopwatch = [sys.executable, "-c", STOPWATCH, *map(str, command)]
    *printed, last = subprocess.check_output(stopwatch, text=True).splitlines()
    return Timing(*map(float, last.split()), "\n".join(printed))


class Suites:
    def __init__(self, scenes: Scenes, repeats: int) -> None:
        self.scenes, self.folder, self.repeats = scenes, scenes.folder, repeats

    def _scan(self, scene: Path, *options, output: str = "out.gpkg") -> list:
        return [
            *AEROFIELD,
            "scan",
            scene,
            "-o",
            self.folder / output,
            "--overwrite",
            "--json",
            "-q",
            *options,
        ]

    def _compare(self, commands: dict[str, list]) -> dict[str, list[Timing]]:
        """In turns, so that a slow spell of the machine falls on all alike."""
        runs = {name: [] for name in commands}
        for _ in range(self.repeats):
            for name, command in commands.items():
                runs[name].append(timed(command))
        first = median(run.seconds for run in next(iter(runs.values())))
        for name, timings in runs.items():
            seconds = [run.seconds for run in timings]
            report = (
                json.loads(timings[0].printed) if '"megapixels"' in timings[0].printed else None
            )
            found = (
                f"{report['megapixels']:,.0f} Mpx, {report['objects']:,} objects" if report else ""
            )
            spread = f"{median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"
            memory = f"{max(run.megabytes for run in timings):,.0f} MB"
            cells = name, spread, f"{median(seconds) / first:.2f}", memory, found
            print("|", " | ".join(cells), "|", flush=True)
        return runs

    def _prepared(self) -> Path:
        if not (self.folder / "yolo26n-obb.onnx").exists():
            timed([*PEERS, "prepare", self.folder])
        timed([*PEERS, "yolo26", self.folder, self.scenes.square(SMALL)])  # fills its cache
        return self.folder

    def yolo(self) -> None:
        scene = self.scenes.square(LARGE)
        tiles, chips = timed([*PEERS, "count", scene]).printed.split()
        runs = self._compare(
            {
                "aerofield": self._scan(scene),
                "YOLO26n-obb on OpenVINO": [*PEERS, "yolo26", self._prepared(), scene],
                "our network alone": [*PEERS, "network", tiles, chips],
            }
        )
        loop = median(float(run.printed) for run in runs["our network alone"])
        pictures = f"{tiles} tiles, {chips} chips"
        print(f"| our network alone, without start-up | {loop:.2f} s | | | {pictures} |")

    def accurate(self) -> None:
        scene, model = self.scenes.square(LARGE), ("--model", "accurate")
        timed(self._scan(self.scenes.square(SMALL), *model))  # fills the model cache
        self._compare({"default": self._scan(scene), "accurate": self._scan(scene, *model)})

    def sahi(self) -> None:
        scene = self.scenes.square(MEDIUM)
        self._compare(
            {"aerofield": self._scan(scene), "SAHI": [*PEERS, "sahi", self._prepared(), scene]}
        )

    def start(self) -> None:
        scene = self.scenes.square(SMALL)
        self._compare(
            {
                "a small scene": self._scan(scene),
                "the same in Python": [
                    sys.executable,
                    "-c",
                    f"import aerofield; aerofield.scan({str(scene)!r})",
                ],
                "--help": [*AEROFIELD, "--help"],
            }
        )

    def shapes(self) -> None:
        self._compare(
            {
                "one square": self._scan(self.scenes.square(LARGE)),
                "a strip, 204,800 px wide": self._scan(self.scenes.repeated(LARGE, 10, 1, 2048)),
                "400 small scenes": self._scan(self.scenes.many(400, SMALL)),
            }
        )

    def empty(self) -> None:
        self._compare(
            {
                "the data alone": self._scan(self.scenes.square(MEDIUM)),
                "amid 100,000 px of no-data": self._scan(self.scenes.mostly_empty(100_000, MEDIUM)),
            }
        )

    def huge(self) -> None:
        self._compare({"ten squares": self._scan(self.scenes.adjoining(LARGE, 5, 2))})

    def dask(self) -> None:
        scene = self.scenes.adjoining(LARGE, 3, 2)
        self._compare(
            {"six squares": self._scan(scene), "on two workers": self._scan(scene, "--workers", 2)}
        )

    def many(self) -> None:
        for count in (1_000, 10_000):
            scan = self._scan(self.scenes.many(count, 320), "--workers", 2)[len(AEROFIELD) :]
            run = timed([sys.executable, "-c", CLIENT, *scan])
            client = f"{run.printed.split()[-1]} MB in the client"
            print(f"| {count:,} scenes on two workers | {run.seconds:.1f} s | | {client} |")

    def others(self) -> None:
        dota, model = self.scenes.dota, self.folder / "model.safetensors"
        pack = [*AEROFIELD, "train", dota / "val", "-o", model, "--pack-only", "-q"]
        self._compare({"eval": [*AEROFIELD, "eval", dota, "-q"]})
        tile = ["tile", self.scenes.square(MEDIUM), "-o", self.folder / "patches", "--overwrite"]
        self._compare({"tile": [*AEROFIELD, *tile, "-q"]})
        shards = timed(pack).printed.removeprefix("Wrote ")
        rate = float(timed([sys.executable, "-c", LOADER, shards]).printed)
        print(f"| training's loader, one core, nothing cached | {rate:.0f} crops/s |")

    def objects(self) -> None:
        script = [sys.executable, Path(__file__).with_name("objects.py"), self.folder]
        self._compare({f"{count:,} objects": [*script, count] for count in (100_000, 1_000_000)})

    def layouts(self) -> None:
        layouts = ("striped.tif", "picture.png", "16-bit.tif", "degrees.tif")
        commands = {
            name: self._scan(self.scenes.stored_as(MEDIUM, name), "--gsd", 0.3) for name in layouts
        }
        self._compare({"tiled JPEG": self._scan(self.scenes.square(MEDIUM))} | commands)

    def outputs(self) -> None:
        scene, suffixes = (
            self.scenes.square(MEDIUM),
            ("gpkg", "geojson", "parquet", "fgb", "shp", "csv", "zip"),
        )
        self._compare(
            {suffix: self._scan(scene, output=f"out.{suffix}") for suffix in suffixes}
            | {
                "--fields": self._scan(scene, "--fields", self.folder / "fields.tif"),
                "--preview": self._scan(scene, "--preview", self.folder / "preview.png"),
            }
        )

    def resume(self) -> None:
        command = self._scan(self.scenes.square(LARGE))
        whole = timed(command).seconds
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
            time.sleep(0.75 * whole)
            process.kill()
        rest = timed(command).seconds
        print(
            f"| resumed after a kill at 75% | {rest:.2f} s of {whole:.2f} s | {rest / whole:.2f} |"
        )


def main() -> None:
    names = [name for name in vars(Suites) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dota", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("suites", nargs="+", choices=names)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    suites = Suites(Scenes(arguments.dota, arguments.work), arguments.repeats)
    timed(suites._scan(suites.scenes.square(SMALL)))  # fills the model cache
    print("| Run | Median time | Against the first | Peak memory | Found |\n|---|---|---|---|---|")
    for name in arguments.suites:
        getattr(suites, name)()


if __name__ == "__main__":
    main()
