"""The names that GDAL opens: files, URLs, members of archives and images within a file."""

import os
import re
from urllib.parse import unquote

NETWORK = re.compile(
    r"/vsi(curl|s3|gs|az|adls|oss|swift|webhdfs|hdfs)|\b(https?|ftp|s3|gs|az|oss)://", re.I
)
WRAPPER = re.compile(
    r"/vsi(zip|tar|gzip|7z|rar)(/(?!vsi)|(?=/vsi))|/vsisubfile/[\d_]+,"
    r"|(zip|tar|gzip|file|vrt)(\+file)?://|(zip|tar|gzip)\+"
    r'|[A-Za-z]\w+:(?!//)(\d+:)?"?'
)
"""What stands before the file that holds a dataset: ``/vsizip/``, ``zip://``, ``NITF_IM:1:``."""
SIDECARS = (".prj", ".wld", ".tab", ".hdr", ".rpb", "_rpc.txt", ".imd", ".aux", ".rrd", ".ige")
"""These take the place of an image's suffix."""
APPENDED_SIDECARS = (".aux.xml", ".ovr", ".msk", ".msk.ovr", ".prj", ".hdr", "w")
QUERY = r"""(?:(?:Bearer|Basic) |[^\s'"}])*"""


def is_remote(path: str) -> bool:
    """Tell whether GDAL finds it other than as a plain file: a URL, an archive, a subdataset."""
    return bool(re.match(r"/vsi|[A-Za-z][\w+]+:", path)) and not os.path.exists(path)


def is_url(path: str) -> bool:
    """Tell whether reading it uses the network."""
    return is_remote(path) and bool(NETWORK.search(path))


def underlying_file(path: str) -> str:
    """Return the file or URL that holds a dataset: itself, unless it is inside something.

    >>> underlying_file("/vsizip/{/vsicurl/https://a.example/b.zip?key=1}/c.tif")
    '/vsicurl/https://a.example/b.zip?key=1'
    """
    inner = path
    while is_remote(inner) and (wrapper := WRAPPER.match(inner)):
        inner = inner[wrapper.end() :]
        if inner.startswith("{") and "}" in inner:
            inner = inner[1 : inner.rindex("}")]
    if inner == path:
        return path
    if is_url(inner):
        return re.sub(r"(?i)(\.(zip|tar|tgz|gz))[/!].*", r"\1", inner)
    ends = [len(inner), *(found.start() for found in re.finditer(r'[/\\!?:"]', inner))]
    return next((inner[:end] for end in ends if os.path.isfile(inner[:end])), inner)


def world_file_suffix(path: str) -> str:
    """Return the usual suffix of an image's world file, such as ``.tfw`` or ``.jgw``."""
    suffix = os.path.splitext(path)[1].lower()
    return f".{suffix[1:2]}{suffix[-1:]}w"


def sidecars(path: str) -> list[str]:
    """List the files beside a local image that GDAL or aerofield would read with it."""
    stem = os.path.splitext(path)[0]
    places = [(stem, ending) for ending in (*SIDECARS, world_file_suffix(path))]
    places += [(path, ending) for ending in APPENDED_SIDECARS]
    names = (start + case for start, ending in places for case in (ending.lower(), ending.upper()))
    return [name for name in names if os.path.isfile(name)]


def redact_url(text: str) -> str:
    """Make a path, or a text that holds some, safe to print and to store.

    URLs lose their passwords and their queries, which hold signatures. Bytes of a file name that
    are not UTF-8 are shown as Latin-1.

    >>> redact_url("/vsicurl?max_retry=1&url=https%3A%2F%2Fa.example%2Fb.tif%3Fsig%3D1")
    '/vsicurl/https://a.example/b.tif'
    """
    text = re.sub(rf"/vsicurl/?\?({QUERY})", _plain_vsicurl, text)
    text = re.sub(
        rf"(://)(?:[^/?\s]*@)?([^?\n'\"]*?)(?:\?{QUERY}|(?=\s\S+://|[\n'\"]|$))", r"\1\2", text
    )
    text = re.sub(r"(?i)\b(password|api_key)=('[^']*'|[^\s,]*)", r"\1=", text)
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), text)


def _plain_vsicurl(found: re.Match[str]) -> str:
    url = re.search(r"(?:^|&)url=([^&]*)", found[1])
    return "/vsicurl/" + (unquote(url[1]).partition("?")[0] if url else "")
