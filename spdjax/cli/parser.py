"""The commands' options and help. Nothing here imports JAX, so help and typos answer at once."""

import argparse
import inspect
import re
from pathlib import Path
from typing import Any, NoReturn

from spdjax.arguments import ACCELERATORS
from spdjax.report.text import printable

_ABOUT = """Classify and search videos and sets of photos.

  spdjax index videos/ -o videos.index
  spdjax search videos.index excerpt.mp4 --report matches.html

  spdjax train clips/ -o model.spdjax
  spdjax classify model.spdjax query.mp4"""
_DATA = "a folder of sets, a CSV manifest, a video, a picture, or a .npy, .npz or .mat file"
_FEATURES = "dinov2-small (the default for pictures), pixels, or a folder of weights"
_MODEL = "a model from 'spdjax train', or an index"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)} (see '{self.prog} --help')\n")


def build() -> Parser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = Parser(prog="spdjax", description=_ABOUT, formatter_class=layout)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    modules = {  # the module of this package that runs each command
        "demo": [_demo],
        "archives": [_index, _search, _duplicates, _update, _list, _remove],
        "train": [_train],
        "models": [_classify, _evaluate],
        "info": [_info],
    }
    for module, configure in ((name, each) for name in modules for each in modules[name]):
        about = inspect.getdoc(configure) or ""
        command = commands.add_parser(
            configure.__name__.removeprefix("_"),
            help=about.partition("\n")[0],
            description=about,
            formatter_class=layout,
        )
        command.set_defaults(module=module, features=None)
        configure(command)
        add = command.add_argument_group("options of every command").add_argument
        add("--json", action="store_true", help="print one JSON object")
        where = "where to compute; one that is absent is an error (default: auto)"
        add("--accelerator", choices=ACCELERATORS, default="auto", help=where)
        add("--traceback", action="store_true", help="show where an error arose")
    return parser


def _demo(parser: Parser) -> None:
    """Try it all on handwritten digits, with no download.

      spdjax demo --report demo.html

    Each set is four images of one digit, drawn from those bundled with scikit-learn. Training
    and test sets have no image in common.
    """
    _add_report(parser)


def _train(parser: Parser) -> None:
    """Learn a model from labelled sets.

      spdjax train clips/ -o model.spdjax

    The data is laid out as class/set/frame.jpg or class/clip.mp4. If it has a train/test split,
    only the training part is used. Progress is kept in MODEL.checkpoint: after an interruption,
    the same command goes on from there.
    """
    add = parser.add_argument
    add("data", type=Path, help=_DATA)
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="the file to write")
    _add_force(parser)
    add("--restart", action="store_true", help="discard an unfinished run")
    add(
        "--holdout",
        type=fraction,
        metavar="FRACTION",
        help="keep this fraction of each class out of training, for 'spdjax evaluate'",
    )
    add(
        "--groups",
        metavar="REGEX",
        help="a pattern that finds each set's source in its path, so that no split parts the sets "
        "of one source (default: near-duplicates are kept together)",
    )
    add("--features", metavar="NAME", help=_FEATURES)
    add = parser.add_argument_group("pixels and arrays (the first three imply pixels)").add_argument
    add("--size", type=_numbers, metavar="N|HxW", help="pixels a frame is reduced to (default: 20)")
    add("--color", action="store_true", help="keep red, green and blue (default: grey)")
    add("--equalize", action="store_true", help="equalise each frame's histogram")
    add("--step", type=positive, default=1, metavar="N", help="keep one frame in N")
    add("--frames-axis", choices=("first", "last"), help="the axis of frames in array files")
    add = parser.add_argument_group("training (the defaults follow the data)").add_argument
    add("--bits", type=positive, metavar="N", help="the length of a code (default: 64)")
    add("--epochs", type=positive, metavar="N", help="passes over the data")
    add("--dims", type=_numbers, metavar="D,D,...", help="a frame's features, then widths: 400,50")
    add(
        "--recipe",
        choices=("kernel", "paper", "default"),
        help="'kernel' is the default, and 'paper' is the published SPDHNet",
    )
    add("--learning-rate", type=float, metavar="RATE", help="the size of a training step")
    add("--seed", type=whole, metavar="N", help="the random seed (default: 0)")


def _index(parser: Parser) -> None:
    """Make a searchable index of videos and photos. It needs no labels.

      spdjax index videos/ -o videos.index
      spdjax index more/ -o videos.index --add
      spdjax index model.spdjax clips/ -o clips.index

    With a model from 'spdjax train' as the first path, sets of a query's class come first. Bad
    files and empty folders are skipped and listed, and the exit status is then 3. After an
    interruption, the same command goes on from there.
    """
    add = parser.add_argument
    add("paths", type=Path, nargs="+", metavar="[MODEL] DATA", help=_DATA)
    add("-o", "--output", dest="index", type=Path, required=True, help="the file to write")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument(
        "--add", action="store_true", help="add to the index, and update the sets it already has"
    )
    _add_force(existing)
    add("--features", metavar="NAME", help=_FEATURES)
    add = parser.add_argument_group("dividing the files among several processes").add_argument
    add("--coordinator", metavar="HOST:PORT", help="where process 0 listens for the others")
    add("--processes", type=positive, metavar="N", help="how many there are")
    add("--process-id", type=whole, metavar="I", help="which one this is, counted from 0")


def _search(parser: Parser) -> None:
    """Find the moments that best match each clip, folder of photos or picture.

      spdjax search videos.index excerpt.mp4 still.jpg -k 10 --report matches.html

    Copies of the query's own footage come first. A distance runs from 0 to 1, and is below 0.5 for
    a copy. In an index with a trained model, it is the number of bits in which two codes differ.
    """
    add = parser.add_argument
    _add_index(parser)
    add("query", type=Path, nargs="+", help=_DATA)
    add("-k", type=positive, default=10, help="matches to list for each query (default: 10)")
    _add_report(parser)
    _add_weights(parser)


def _duplicates(parser: Parser) -> None:
    """List the groups of indexed sets that are copies of one another.

      spdjax duplicates videos.index --report duplicates.html

    A copy may be re-encoded, shrunk, letterboxed, cropped, mirrored, captioned or trimmed.
    """
    _add_index(parser)
    _add_report(parser)


def _update(parser: Parser) -> None:
    """Bring an index into step with its folders.

      spdjax update videos.index

    Only new and changed files are read. Deleted ones are dropped, and moved ones are followed. If
    a folder is missing as a whole, nothing is changed.
    """
    _add_index(parser)
    _add_weights(parser)


def _list(parser: Parser) -> None:
    """Name the sets in an index.

      spdjax list videos.index

    Each line has a set's name, as 'spdjax search' prints it.
    """
    _add_index(parser)


def _remove(parser: Parser) -> None:
    """Drop sets from an index, and leave their files alone.

      spdjax remove videos.index videos/a.mp4 videos/2019/

    A folder that was indexed is no longer followed once it is removed.
    """
    _add_index(parser)
    parser.add_argument(
        "names", nargs="+", metavar="PATH", help="a set's name, or a folder of sets"
    )


def _classify(parser: Parser) -> None:
    """Name the class of each set.

      spdjax classify model.spdjax query.mp4 more/

    A set that is blank, or unlike those that the model was trained on, is marked as unfamiliar.
    """
    parser.add_argument("model", type=Path, help=_MODEL)
    parser.add_argument("data", type=Path, nargs="+", help=_DATA)
    _add_weights(parser)


def _evaluate(parser: Parser) -> None:
    """Measure a model's accuracy, calibration and retrieval on labelled sets.

      spdjax evaluate model.spdjax clips/ --report report.html

    Test sets are classified, and ranked against the training sets. In data with no train/test
    split, the test sets are those that the model was not trained on. If no training sets are
    among the data, each set is ranked against --database, or else against the others.
    """
    parser.add_argument("model", type=Path, help=_MODEL)
    parser.add_argument("data", type=Path, help=_DATA)
    parser.add_argument("--database", type=Path, metavar="DATA", help="labelled sets to rank")
    _add_report(parser)
    _add_weights(parser)


def _info(parser: Parser) -> None:
    """Describe a model, an index, or how some data is read.

      spdjax info clips/
      spdjax info model.spdjax

    Data is read in full, so this also finds damaged files.
    """
    parser.add_argument("path", type=Path, help=f"a model, an index, {_DATA}")


def _add_index(parser: Parser) -> None:
    parser.add_argument("index", type=Path, help="an index from 'spdjax index'")


def _add_weights(parser: Parser) -> None:
    parser.add_argument("--features", metavar="FOLDER", help="where the network's weights now are")


def _add_force(parser: Any) -> None:
    parser.add_argument("--force", action="store_true", help="overwrite an existing output file")


def _add_report(parser: Parser) -> None:
    parser.add_argument(
        "--report", type=Path, metavar="HTML", help="also write one self-contained page of pictures"
    )
    _add_force(parser)


def whole(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number from {least} up, not {text!r}")
    return int(text)


def positive(text: str) -> int:
    return whole(text, 1)


def fraction(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a number between 0 and 1, not {text!r}")
    return float(text)


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(positive(part.strip()) for part in re.split("[,xX×]", text))
