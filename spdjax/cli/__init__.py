"""The `spdjax` command. Each subcommand is a module with `configure(parser)` and `run(options)`."""

import _thread
import argparse
import io
import json
import os
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import jax
import platformdirs

from spdjax import devices
from spdjax.cli import classify, demo, evaluate, index, info, search, train
from spdjax.report import printable

_COMMANDS = (demo, train, index, search, classify, evaluate, info)
_ABOUT = """Classify and search videos and sets of photos.

  spdjax train clips/ -o model.spdjax
  spdjax index model.spdjax clips/ -o clips.index
  spdjax search clips.index query.mp4 -k 10"""
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as shells report those signals


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. With no `arguments`, this is the whole process."""
    if arguments is None:
        _set_up_process()
        arguments = sys.argv[1:] or ["--help"]
    options = _parser().parse_args(arguments)
    try:
        devices.select(options.accelerator)
        record, text = options.run(options)
        print(json.dumps(record) if options.json else text, flush=True)
    except BrokenPipeError:  # as from `| head`; Python would flush again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except (Exception, KeyboardInterrupt) as error:
        if options.traceback:
            raise
        print(f"spdjax {options.command}: {_one_line(error)}", file=sys.stderr)
        return _INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)} (see '{self.prog} --help')\n")


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = _Parser(prog="spdjax", description=_ABOUT, formatter_class=layout)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for module in _COMMANDS:
        about = module.__doc__ or ""
        command = commands.add_parser(
            module.__name__.split(".")[-1],
            help=about.partition("\n")[0],
            description=about,
            formatter_class=layout,
        )
        module.configure(command)
        command.set_defaults(run=module.run)
        common = command.add_argument_group("options of every command")
        common.add_argument("--json", action="store_true", help="print one JSON object")
        common.add_argument(
            "--accelerator",
            choices=devices.ACCELERATORS,
            default="auto",
            help="where to compute; one that is absent is an error (default: auto)",
        )
        common.add_argument("--traceback", action="store_true", help="show where an error arose")
    return parser


def _one_line(error: BaseException) -> str:
    match error:
        case KeyboardInterrupt():
            cause = "interrupted"
        case OSError(strerror=str(reason), filename=name) if name:
            cause = f"error: {name}: {reason}"
        case OSError() | ValueError() | FloatingPointError():
            cause = f"error: {error}"
        case _:
            cause = f"error: {type(error).__name__}: {error} (--traceback shows where)"
    return printable("; ".join([cause, *getattr(error, "__notes__", ())]))


def _set_up_process() -> None:
    """Keep compiled programs between runs, and leave errors to our own messages."""
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        cache = platformdirs.user_cache_path("spdjax") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(cache))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    warnings.filterwarnings("ignore", module="PIL")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.unraisablehook = _interrupt_again


def _interrupt_again(dropped: Any) -> None:
    """Python drops a Ctrl-C that lands in a garbage collector's callback, and JAX has busy ones."""
    if dropped.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(dropped)
