"""File names that can be stored as text, and that do not collide."""

import re
from collections import Counter
from collections.abc import Mapping
from posixpath import splitext


def as_unicode(text: str) -> str:
    """Percent-encode the bytes of a file name that are not UTF-8, so that any format can hold it.

    >>> as_unicode(b"caf\\xe9.tif".decode(errors="surrogateescape"))
    'caf%E9.tif'
    """
    return re.sub("[\udc80-\udcff]", lambda byte: f"%{ord(byte[0]) & 0xFF:X}", text)


def unique_stems(names: Mapping[str, str]) -> dict[str, str]:
    """Turn each scene's name into a file stem that no other has, even if letter case is ignored.

    >>> list(unique_stems({"1": "2021/a.tif", "2": "b.tif", "3": "B.png"}).values())
    ['2021_a', 'b.tif', 'B.png']
    """
    flat = {
        key: as_unicode(name).lstrip("/.").replace("/", "_").replace(":", "")
        for key, name in names.items()
    }
    sharing = Counter(splitext(name)[0].lower() for name in flat.values())
    stems, used = {}, set()
    for key, name in flat.items():
        stem = splitext(name)[0]
        if sharing[stem.lower()] > 1:
            stem = name
        while stem.lower() in used:
            stem += "_"
        used.add(stem.lower())
        stems[key] = stem
    return stems
