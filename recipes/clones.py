"""Read files from git clones of the public repositories that hold the data."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import cv2
import numpy as np


@dataclass(frozen=True)
class Clone:
    """One commit of a GitHub repository, cloned (bare or not) at ``folder/OWNER/NAME``."""

    folder: Path
    repository: str
    commit: str

    def files(self, pattern: str) -> list[PurePosixPath]:
        """List the paths that match a regular expression, sorted."""
        paths = self._git("ls-tree", "-rz", "--name-only", self.commit).decode().split("\0")
        return [PurePosixPath(path) for path in sorted(paths) if re.search(pattern, path)]

    def read(self, path: PurePosixPath | str) -> bytes:
        """Return a file's content."""
        return self._git("cat-file", "blob", f"{self.commit}:{path}")

    def image(self, path: PurePosixPath | str) -> np.ndarray:
        """Decode an image's first three bands, as BGR."""
        pixels = cv2.imdecode(np.frombuffer(self.read(path), np.uint8), cv2.IMREAD_COLOR)
        assert pixels is not None, f"{path} is not an image"
        return pixels

    def yolo_bounds(self, image: PurePosixPath, size: tuple[int, ...]) -> np.ndarray:
        """Read the left, top, right and bottom (n, 4) of an image's YOLO boxes or outlines."""
        path = re.sub(r"(^|/)images/", r"\1labels/", str(image.with_suffix(".txt")))
        bounds = []
        for line in self.read(path).decode().splitlines():
            points = np.array(line.split()[1:], float).reshape(-1, 2) * size
            if len(points) == 2:  # a centre and a size
                points = np.array([points[0] - points[1] / 2, points[0] + points[1] / 2])
            bounds.append([*points.min(axis=0), *points.max(axis=0)])
        return np.reshape(bounds, (-1, 4))

    def _git(self, *arguments: str) -> bytes:
        clone = self.folder / self.repository
        if not clone.exists():
            raise SystemExit(f"Run: git clone --bare https://github.com/{self.repository} {clone}")
        return subprocess.check_output(["git", "-C", clone, *arguments])
