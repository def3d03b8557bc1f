"""Write docs/api.md from the public names and their docstrings."""

import dataclasses
import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MODULES = """train recipes archive features data nn optim losses linalg geometry search codes
distances metrics encoders baselines estimators"""


def reference() -> str:
    parts = ["# API reference", "Built from the docstrings by `python docs/build_api.py`."]
    for name in MODULES.split():
        module = importlib.import_module(f"spdjax.{name}")
        parts += [f"## {module.__name__}", _text(module)]
        for key in getattr(module, "__all__", None) or _defined_in(module):
            parts += _entry(key, getattr(module, key))
    return "\n\n".join(filter(None, parts)) + "\n"


def _defined_in(module: Any) -> list[str]:
    members = vars(module).items()
    return [
        k for k, v in members if getattr(v, "__module__", "") == module.__name__ and k[0] != "_"
    ]


def _entry(name: str, item: Any) -> Iterator[str]:
    if not (callable(item) and item.__module__.startswith("spdjax")):
        return
    yield from (f"### {name}", f"`{name}{_signature(item)}`", _text(item))
    if inspect.isclass(item):
        ours = [base for base in reversed(item.__mro__) if base.__module__.startswith("spdjax")]
        lines = []
        for key in dict.fromkeys(key for base in ours for key in vars(base) if key[0] != "_"):
            member = getattr(item, key, None)
            if callable(member) and getattr(member, "__module__", "").startswith("spdjax"):
                key += _signature(member)
            elif not isinstance(member, property):
                continue
            lines.append(f"- `{key}` {' '.join(_text(member).split())}".rstrip())
        yield "\n".join(lines)


def _signature(item: Any) -> str:
    """Without annotations, and without the arguments that Python and Flax supply."""
    hidden = {"self", "parent", "name"} if dataclasses.is_dataclass(item) else {"self"}
    parameters = inspect.signature(item).parameters.values()
    kept = [p.replace(annotation=p.empty) for p in parameters if p.name not in hidden]
    return str(inspect.Signature(kept))


def _text(item: Any) -> str:
    text = inspect.cleandoc(item.__doc__ or "")
    if re.match(r"\w+\(.*\)$", text):  # what a dataclass or a named tuple writes for itself
        return ""
    return re.sub(r"^ {4}(\**\w+):", r"- `\1`:", text, flags=re.MULTILINE)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
