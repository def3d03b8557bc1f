"""Training is stopped in each way that it can be, and no work or file is lost."""

import signal
import sys
from pathlib import Path

import chex
import jax
import pytest

import spdjax
from spdjax.train.feed import Feed

# Sends its own process a signal as the third epoch starts.
SIGNAL = """
import signal
from spdjax.train.feed import Feed
signal.signal(signal.SIGINT, signal.default_int_handler)
epoch = Feed.epoch
Feed.epoch = lambda self, number: signal.raise_signal({}) if number == 2 else epoch(self, number)
"""
# A full disk: no file may grow past 1,000 bytes.
FULL = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
on_a_cpu = pytest.mark.skipif(
    jax.default_backend() != "cpu",
    reason="an accelerator's compiler writes files, and picks other kernels in each process",
)


@on_a_cpu
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_the_same_command_ends_with_the_unbroken_model(
    command, process, built, training, monkeypatch, name
):
    stopped = process(*training, "-o", "model", prelude=SIGNAL.format(f"signal.{name}"))
    if name == "SIGINT":
        assert stopped.returncode == 130 and "Traceback" not in stopped.stderr
        assert stopped.stderr.endswith("the same command resumes from model.checkpoint\n")
    else:
        assert stopped.returncode == -signal.SIGKILL
    assert "--restart" in command.error(*training, "-o", "model", "--seed", 1)

    started, epoch = [], Feed.epoch
    monkeypatch.setattr(Feed, "epoch", lambda self, n: started.append(n) or epoch(self, n))
    assert command.json(*training, "-o", "model")["resumed"]
    assert started[0] > 0
    assert [path.name for path in Path().iterdir()] == ["model"]
    resumed, unbroken = spdjax.load("model"), spdjax.load(built / "model")
    chex.assert_trees_all_equal(
        (resumed.network, resumed.history), (unbroken.network, unbroken.history)
    )


def test_an_interruption_that_lands_in_a_finaliser_still_stops_the_command(process):
    prelude = """
import signal, time, weakref
from spdjax.cli import info
signal.signal(signal.SIGINT, signal.default_int_handler)
def run(options):
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
    for _ in range(600):
        time.sleep(0.1)
info.run_info = run
"""
    stopped = process("info", "anything", prelude=prelude)
    assert stopped.returncode == 130 and "Traceback" not in stopped.stderr


def test_an_interruption_during_the_imports_gets_one_line(process):
    prelude = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt(event, details):
    if event == "import" and details[0] == "jax":
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
"""
    stopped = process("info", "anything", prelude=prelude)
    assert (stopped.returncode, stopped.stderr) == (130, "spdjax info: interrupted\n")
    assert process("train", "--help", prelude=prelude).returncode == 0


@on_a_cpu
def test_a_full_disk_leaves_the_earlier_file_whole(command, process, built):
    earlier = (built / "index").read_bytes()
    Path("index").write_bytes(earlier)
    failed = process("index", "index", built / "query.mp4", "-o", "index", "--add", prelude=FULL)
    assert failed.returncode == 1
    assert failed.stderr.splitlines()[-1].startswith("spdjax index: error: cannot write index: ")
    assert [path.read_bytes() for path in Path().iterdir()] == [earlier]


def test_a_model_that_cannot_be_saved_keeps_its_checkpoint(command, training, monkeypatch):
    def fail(self, path):
        raise OSError(28, "No space left on device")

    Path("model").write_text("earlier")
    with monkeypatch.context() as patch:
        patch.setattr(spdjax.SetHasher, "save", fail)
        error = command.error(*training, "-o", "model", "--force")
    assert "cannot write model: No space left on device; the same command resumes" in error
    assert Path("model").read_text() == "earlier"
    assert command.json(*training, "-o", "model", "--force")["resumed"]


def test_a_loss_that_is_not_finite_stops_the_run(command, training):
    assert "finite" in command.error(*training, "-o", "model", "--learning-rate", 1e30)
    assert not Path("model").exists()
    chex.assert_tree_all_finite(spdjax.load("model.checkpoint").leaves)
    assert not command.json(*training, "-o", "model", "--restart")["resumed"]


def test_a_users_file_is_not_taken_for_a_checkpoint(command, training):
    Path("model.checkpoint").write_text("precious")
    assert "model.checkpoint" in command.error(*training, "-o", "model")
    assert Path("model.checkpoint").read_text() == "precious"


def test_an_interruption_while_compiling_skips_the_interpreters_shutdown(process):
    prelude = """
import atexit, os, signal, threading
import jax
from spdjax.cli import info
signal.signal(signal.SIGINT, signal.default_int_handler)
atexit.register(os.abort)
def slow_to_compile(x):
    for step in range(300):
        x = jax.numpy.sort(jax.numpy.sin(x + step))
    return x
def run(options):
    lowered = jax.jit(slow_to_compile).lower(jax.numpy.ones(9))
    threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
    lowered.compile()
    threading.Event().wait(60)
info.run_info = run
"""
    stopped = process("info", "anything", prelude=prelude)
    assert (stopped.returncode, stopped.stderr) == (130, "spdjax info: interrupted\n")


def test_an_interruption_waits_for_a_late_import_and_survives_being_wrapped(process, tmp_path):
    (tmp_path / "late.py").write_text("import signal; signal.raise_signal(2); print('whole')")
    prelude = f"""
import signal, sys, time
from spdjax.cli import info
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.path.append({str(tmp_path)!r})
sys.stdout.reconfigure(line_buffering=True)
def run(options):
    try:
        import late
        for _ in range(600):
            time.sleep(0.1)
    except KeyboardInterrupt:
        raise RuntimeError("a compiler's own error") from None
info.run_info = run
"""
    stopped = process("info", "anything", prelude=prelude)
    assert (stopped.returncode, stopped.stdout) == (130, "whole\n")
