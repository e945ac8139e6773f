"""Filling the page's templates, within a limit on its size."""

from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from aerofield.reporting.pictures import Album


def render(
    template: str, context: dict[str, Any], album: Album, limit: int, progress: bool = False
) -> str:
    """The whole page. Its pictures get whatever of ``limit`` bytes the rest leaves."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {"thousands": "{:,}".format, "percent": _percent, "area": _area}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = environment.get_template(template, globals={"asset": _asset, **context})
    room = limit - len(page.render(pictures=[]).encode())
    return page.render(pictures=album.encode(room, progress))


def _asset(name: str) -> Markup:
    """One of the page's own scripts or styles, as it is."""
    return Markup(files(__package__).joinpath("templates", name).read_text("utf-8"))


def _percent(share: float | None) -> str:
    """Only none and all are shown as 0% and 100%."""
    if share is None:
        return "–"  # noqa: RUF001
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"


def _area(km2: float) -> str:
    return f"{100 * km2:.3g} ha" if km2 < 1 else f"{km2:,.{2 if km2 < 100 else 0}f} km²"
