"""Build the zip that QGIS's "Install from ZIP" takes."""

import argparse
import zipfile
from pathlib import Path

SCRIPT = Path(__file__).resolve()
PLUGIN, ROOT = SCRIPT.parents[0], SCRIPT.parents[1]
# Not `aerofield`: in QGIS's Python, the plugin would shadow the library.
PACKAGE = "aerofield_qgis"


def build_zip(folder: Path) -> Path:
    """Write the plugin's zip in ``folder``, and return its path."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{PACKAGE}.zip"
    modules = sorted(set(PLUGIN.rglob("*.py")) - {SCRIPT})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.write(ROOT / "LICENSE", f"{PACKAGE}/LICENSE")
        for file in [PLUGIN / "metadata.txt", *modules]:
            archive.write(file, f"{PACKAGE}/{file.relative_to(PLUGIN).as_posix()}")
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "dist", help="default: dist")
    try:
        print(build_zip(parser.parse_args().folder))
    except OSError as error:
        parser.exit(1, f"Cannot build the zip ({error}): give a folder that can be written to\n")
