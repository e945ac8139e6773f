import os
import subprocess
import sys

from aerofield.runtime import cache
from aerofield.runtime.cache import cached


def test_the_cache_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("AEROFIELD_CACHE", str(tmp_path))
    assert cached("key", lambda: b"first") == cached("key", lambda: b"second") == b"first"
    for damage in (b"", b"garbage"):
        for file in tmp_path.iterdir():
            file.write_bytes(damage)
        assert cached("key", lambda: b"again") == b"again"


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("AEROFIELD_CACHE", str(tmp_path / "file" / "cache"))
    assert cached("key", lambda: b"made") == b"made"


def test_first_runs_at_once_convert_once(tmp_path):
    code = "import os, time; from aerofield.runtime.cache import cached\n"
    code += "print(cached(1, lambda: time.sleep(1) or b'%d' % os.getpid()))"
    environment = os.environ | {"AEROFIELD_CACHE": str(tmp_path)}
    runs = [
        subprocess.Popen([sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE)
        for _ in range(3)
    ]
    (answer,) = {run.communicate()[0] for run in runs}
    assert answer.startswith(b"b'")


def test_the_least_recently_used_entries_go_and_other_files_stay(tmp_path, monkeypatch):
    monkeypatch.setenv("AEROFIELD_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 3500)
    (mine := tmp_path / ("0" * 32)).write_bytes(bytes(5000))
    for draft in range(20):
        assert cached("in use", lambda draft=draft: bytes([draft]) * 1000) == bytes(1000)
        cached(draft, lambda: bytes(1000))
        for entry in tmp_path.iterdir():  # a second passes
            os.utime(entry, (entry.stat().st_mtime - 1,) * 2)
    assert len(list(tmp_path.glob(f"*{cache.SUFFIX}"))) == 3
    assert len(list(tmp_path.iterdir())) <= 7
    assert mine.exists()
