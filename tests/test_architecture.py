import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import spdjax

LEVELS = [
    {
        "arguments",
        "codes",
        "_kernels",
        "_meshes",
        "_rules",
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
    {"archive", "recipes"},
    {"kernel_machine"},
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


def test_every_imported_library_is_declared_with_a_lower_bound():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    declared = {line.partition(">=")[0] for line in project["dependencies"] if ">=" in line}
    assert len(declared) == len(project["dependencies"])
    sources = "\n".join(p.read_text("utf-8") for p in Path(spdjax.__file__).parent.rglob("*.py"))
    pattern = r"^ *(?:import (\w+)[\w.]*(?: as \w+)?(?:  #.*)?$|from (\w+)[\w.]* import )"
    modules = {"".join(groups) for groups in re.findall(pattern, sources, re.MULTILINE)}
    providers = packages_distributions()
    for module in modules - sys.stdlib_module_names - {"spdjax"}:
        assert declared & {name.lower().replace("_", "-") for name in providers[module]}, module


def test_importing_starts_nothing_and_loads_nothing_heavy():
    script = """
import sys, jax
before = dict(jax.config.values)
import spdjax
for name in [*spdjax.__all__, "cli", "report"]:  # each part loads when it is first used
    getattr(spdjax, name)
assert all(jax.config.values[name] == value for name, value in before.items())
jax.config.update("jax_num_cpu_devices", 2)  # an error once a back end has started
heavy = {"PIL", "av", "flax.nnx", "h5py", "matplotlib", "numba", "sklearn", "torch"}
heavy &= set(sys.modules)
assert not heavy, heavy
assert spdjax.estimators.SPDHashClassifier
"""
    subprocess.run([sys.executable, "-c", script], check=True)
