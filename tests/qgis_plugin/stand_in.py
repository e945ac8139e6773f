"""In place of the command: it records what it was given, and fails as ``--classes`` says."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tqdm import tqdm

if sys.argv[1] == "info":
    print(json.dumps({"gsd_range": [0.2, 0.4]}))
    sys.exit()
options = dict(word.split("=", 1) for word in sys.argv if "=" in word)
act = options.get("--classes")
record = {"arguments": sys.argv[1:], "environment": dict(os.environ), "pids": [os.getpid()]}
if act == "hang":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    record["pids"].append(subprocess.Popen(["sleep", "60"]).pid)
    tempfile.mkstemp()
    Path(options["--output"] + ".progress").touch()
here = Path(sys.argv[0]).parent
(here / "given.json").write_text(json.dumps(record))
for path in filter(os.path.isfile, [sys.argv[-1], *options.values()]):
    shutil.copy(path, here)
if act not in ("hang", "crash"):
    sys.exit("Error: recorded")
with tqdm(desc="Looking", total=4, bar_format=os.environ["BAR"], leave=False, mininterval=0) as bar:
    for _ in range(3):
        bar.update()
        time.sleep(60 if act == "hang" else 0.25)
raise MemoryError("no room")
