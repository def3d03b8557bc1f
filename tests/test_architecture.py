import ast
import subprocess
import sys
from pathlib import Path

import spdjax

LEVELS = [
    {
        "arguments",
        "codes",
        "compiling",
        "devices",
        "distances",
        "forks",
        "linalg",
        "losses",
        "metrics",
        "processes",
        "progress",
        "storage",
        "threads",
    },
    {"features"},
    {"data", "geometry", "optim"},
    {"encoders"},
    {"baselines", "nn", "search", "sketches"},
    {"archive"},
    {"train"},
    {"__init__"},
    {"estimators", "report"},
    {"cli"},
    {"__main__"},
]
LEVEL = {name: level for level, names in enumerate(LEVELS) for name in names}


def imported(path):
    """The top-level parts of the package that a file imports."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, part, *_ = [*f"{prefix}{alias.name}".split("."), "__init__"]
                if package == "spdjax":
                    yield part if part in LEVEL else "__init__"


def test_imports_run_one_way():
    root = Path(spdjax.__file__).parent
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for part in set(imported(path)) - {own}:
            assert LEVEL[part] < max(LEVEL[own], 1), f"{path} imports {part}"


def test_importing_starts_nothing_and_loads_nothing_heavy():
    script = """
import sys, jax
before = dict(jax.config.values)
import spdjax
assert all(jax.config.values[name] == value for name, value in before.items())
jax.config.update("jax_num_cpu_devices", 2)  # an error once a back end has started
heavy = {"PIL", "av", "flax.nnx", "h5py", "matplotlib", "numba", "sklearn", "torch"}
heavy &= set(sys.modules)
assert not heavy, heavy
assert spdjax.estimators.SPDHashClassifier
"""
    subprocess.run([sys.executable, "-c", script], check=True)
