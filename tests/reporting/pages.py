"""Reading a report's data without a browser."""

import base64
import json
import re

import simplejpeg


def embedded(path, name="data"):
    pattern = f'<script id="{name}" type="application/json">(.*?)</script>'
    return json.loads(re.search(pattern, path.read_text("utf-8"))[1])


def picture(path, number):
    url = embedded(path, "pictures")[number]
    return simplejpeg.decode_jpeg(base64.b64decode(url.partition(",")[2]))


def checks_of(path, checked):
    """The file that the page would save with its first plots checked and flawless."""
    checks = embedded(path)["checks"]
    for plot in checks["plots"][:checked]:
        plot["checked"] = True
    return checks
