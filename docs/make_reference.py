"""Write docs/cli.md and docs/python.md from the code: ``python docs/make_reference.py``."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click

import aerofield
from aerofield import errors
from aerofield.cli.main import main

NOTICE = "<!-- Written by docs/make_reference.py from the code. Edit the code, and run that. -->"
LISTED_SECTIONS = ("Args", "Attributes", "Raises", "Warns")


def command_reference() -> str:
    """List every command and its options."""
    lines = [
        "# Command reference",
        NOTICE,
        "The exit status is 0 when all is done, 1 after an error or when a part failed, 2 for a "
        "mistake in\nthe command line, and 130 after Ctrl-C. Errors and progress go to stderr.",
    ]
    for name, command in main.commands.items():
        context = click.Context(command, info_name=name)
        usage = " ".join(["aerofield", name, *command.collect_usage_pieces(context)])
        records = filter(None, (param.get_help_record(context) for param in command.params))
        rows = [f"| `{flags}` | {' '.join(text.split())} |" for flags, text in map(_cells, records)]
        about = inspect.cleandoc(command.help or "").replace("\b\n", "")
        table = "\n".join(["| Option | Meaning |", "|---|---|", *rows])
        lines += [f"## {name}", f"```sh\n{usage}\n```", about, table]
    return "\n\n".join(lines) + "\n"


def _cells(record: tuple[str, str]) -> list[str]:
    return [cell.replace("|", "\\|") for cell in record]


def python_reference() -> str:
    """List all that ``aerofield`` exports, with signatures and docstrings."""
    lines = [
        "# Python reference",
        NOTICE,
        "These are the public names, all in `aerofield`. The modules below it may change.",
    ]
    for name in aerofield._HOMES:
        item = getattr(aerofield, name)
        lines += [f"## {name}", f"```python\n{_declaration(item)}\n```", *_paragraphs(item)]
    lines.append("## Errors and warnings")
    for name, item in vars(errors).items():
        if name in aerofield.__all__:
            lines += [f"### {name}", *_paragraphs(item)]
    return "\n\n".join(lines) + "\n"


def _declaration(item: object) -> str:
    """A function's signature or a class's fields, with the types as the source spells them."""
    (node,) = ast.parse(inspect.getsource(item)).body
    if isinstance(node, ast.ClassDef):
        fields = [ast.unparse(line) for line in node.body if isinstance(line, ast.AnnAssign)]
        return _unquoted("\n    ".join([f"class {node.name}:", *fields]))
    types = {arg.arg: arg.annotation for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
    parts = []
    for name, parameter in inspect.signature(item).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        parts.append(_unquoted(f"{stars}{name}: {ast.unparse(types[name])}") + default)
    listed = "".join(f"    {part},\n" for part in parts)
    return f"{node.name}(\n{listed}) -> {ast.unparse(node.returns).strip(chr(39))}"


def _unquoted(declarations: str) -> str:
    return re.sub(r": '([^']*)'", r": \1", declarations)


def _paragraphs(item: object) -> Iterator[str]:
    """Turn a docstring in Google's style into Markdown."""
    text = re.sub(r":\w+:`~?([^`]*)`", r"`\1`", inspect.getdoc(item) or "").replace("``", "`")
    prose, *sections = re.split(r"^(\w+):\n(?=    )", text, flags=re.MULTILINE)
    yield prose.strip()
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title in LISTED_SECTIONS:
            body = re.sub(r"^([*\w]+): ", r"- `\1`: ", body, flags=re.MULTILINE)
            body = body.replace("\n    ", "\n  ")
        elif title.startswith("Example"):
            body = f"```python\n{body}\n```"
        yield f"**{title.replace('Args', 'Arguments')}**\n\n{body}"


PAGES = {"cli.md": command_reference, "python.md": python_reference}

if __name__ == "__main__":
    for page, make in PAGES.items():
        Path(__file__).with_name(page).write_text(make(), encoding="utf-8", newline="\n")
