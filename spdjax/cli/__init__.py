"""The `spdjax` command. Each subcommand is a `run_<name>`, whose module is imported on demand."""

import importlib
import json
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import nullcontext

from spdjax.cli import notes, parser, process
from spdjax.report.text import printable

_SKIPPED = 3  # the index was written, but without some files
_BROKEN_PIPE = 141  # the status that shells give for SIGPIPE


@notes.one_command()
def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Without `arguments`, it owns the process."""
    whole_process = arguments is None
    options = parser.build().parse_args(sys.argv[1:] or ["--help"] if whole_process else arguments)
    try:
        with process.starting(options.command) if whole_process else nullcontext():
            from spdjax import devices

            module = importlib.import_module(f"spdjax.cli.{options.module}")
        options.owns_process, options.progress = whole_process, sys.stderr.isatty()
        if options.command == "index":  # JAX must join the other processes before it is used
            module.join(options)
        devices.select(options.accelerator)
        record, text = getattr(module, f"run_{options.command}")(options)
        print(json.dumps(record) if options.json else text, flush=True)
    except BrokenPipeError:  # as with `| head`, after which Python must not flush again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except (Exception, KeyboardInterrupt) as error:
        interrupted = isinstance(error, KeyboardInterrupt) or process.was_interrupted()
        report = f"spdjax {options.command}: {_one_line(error, interrupted)}"
        if interrupted and whole_process:
            process.leave(traceback.format_exc().rstrip() if options.traceback else report)
        if options.traceback:
            raise
        print(report, file=sys.stderr)
        return process.INTERRUPTED if interrupted else 1
    return _SKIPPED if options.command in ("index", "update") and record["skipped"] else 0


def _one_line(error: BaseException, interrupted: bool) -> str:
    match error:
        case _ if interrupted:
            cause = "interrupted"
        case OSError(strerror=str(reason), filename=name) if name:
            cause = f"error: {name}: {reason}"
        case OSError() | ValueError() | FloatingPointError():
            cause = f"error: {error}"
        case _:
            cause = f"error: {type(error).__name__}: {error} (--traceback shows where)"
    return printable("; ".join([cause, *getattr(error, "__notes__", ())]))
