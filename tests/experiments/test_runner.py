import json
from dataclasses import replace

import numpy as np
import pytest
import scipy.io

from experiments import afew, bbt, compare, eth80, methods, runner
from experiments.experiment import Shape, resplit, synthesise
from spdjax import data

SMALL = replace(afew.EXPERIMENT, shape=Shape(16, 16, 3, 12, 5), url=None)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPDJAX_CACHE", str(tmp_path / "cache"))

    def run(arguments, experiment=SMALL):
        runner.main(experiment, [*arguments.split(), "--output", "out"])
        return json.loads((tmp_path / "out/results.json").read_text())

    return run


@pytest.fixture
def fitted(monkeypatch):
    """The names of the methods that were fitted, in order."""
    names = []
    for name, method in methods.METHODS.items():

        def fit(*sets, name=name, method=method, **settings):
            names.append(name)
            return method.fit(*sets, **settings)

        monkeypatch.setitem(methods.METHODS, name, method._replace(fit=fit))
    return names


def test_all_methods_fill_both_tables(run, capsys, tmp_path):
    results = run("--synthetic --methods all --epochs 2 --bits 16 --dims 12 8 6 --seed 3")
    assert list(results["summary"]) == list(methods.METHODS)
    (paper,) = results["runs"]["spdhnet"]
    assert paper["settings"] == {"seed": 3, "dims": [12, 8, 6], "epochs": 2, "bits": 16}
    assert paper["details"]["learning_rate"] == 0.01
    assert paper["bytes"] == 32 * 2
    assert all(0 < runs[0]["map"] <= 1 for runs in results["runs"].values())
    assert "SYNTHETIC" in results["description"]
    for text in (capsys.readouterr().out, (tmp_path / "out/results.md").read_text("utf-8")):
        for expected in ("SYNTHETIC", "Table II", "SPDML-Stein", "paper's on", "32.61", "4,847.73"):
            assert expected in " ".join(text.split())


def test_an_interrupted_comparison_resumes(run, fitted, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setitem(methods.METHODS, "itq", methods.METHODS["itq"]._replace(fit=interrupt))
        with pytest.raises(SystemExit, match="resumes"):
            run("--synthetic --methods cdl itq --bits 16")
    run("--synthetic --methods cdl itq --bits 16")
    assert fitted == ["cdl", "itq"]


def test_only_what_changed_is_run_again(run, fitted):
    command = "--synthetic --methods cdl itq --bits 16"
    first = run(f"{command} --seeds 2")
    assert fitted == ["cdl", "itq", "itq"]  # CDL has no use for a second seed
    maps = [result["map"] for result in first["runs"]["itq"]]
    assert first["summary"]["itq"]["map"] == pytest.approx(
        {"mean": np.mean(maps), "std": np.std(maps, ddof=1)}
    )
    for change, expected in [
        ("--epochs 9", []),
        ("--retime", []),
        ("--redo cdl", ["cdl"]),
        ("--bits 8", ["itq"]),
        ("--train-share 0.5", ["cdl", "itq"]),
    ]:
        fitted.clear()
        results = run(f"{command} {change}")
        assert fitted == expected
        if change == "--retime":
            before, after = (x["runs"]["cdl"][0] for x in (first, results))
            assert {key for key in before if before[key] != after[key]} == {"distance_seconds"}


def test_files_in_afews_layout(run, fitted, tmp_path):
    sets = synthesise(SMALL.shape)
    for row, matrix in enumerate(data.covariances(sets)):
        folder = tmp_path / "clips" / ("val", "train")[row < 16] / str(sets.labels[row])
        folder.mkdir(parents=True, exist_ok=True)
        scipy.io.savemat(folder / f"{row}.mat", {"Y1": matrix})
    results = run("--data clips --methods cdl", afew.EXPERIMENT)
    assert results["description"].startswith("This data is not AFEW")
    assert results["summary"]["cdl"]["map"] == pytest.approx(
        run("--synthetic --methods cdl")["summary"]["cdl"]["map"]
    )
    scipy.io.savemat(folder / f"{row}.mat", {"Y1": 2 * matrix})
    assert "paper's" not in run("--data clips --methods cdl", compare.EXPERIMENT)["description"]
    assert len(fitted) == 3  # other data never takes a kept result


@pytest.mark.parametrize(
    ("arguments", "experiment", "message"),
    [
        ("", bbt.EXPERIMENT, "--data DIR.*--synthetic"),
        ("--data nowhere", eth80.EXPERIMENT, "no file or folder nowhere"),
        ("--synthetic --accelerator=tpu", SMALL, "no TPU"),
        ("--synthetic --train-fraction 0.999", SMALL, "no test sets"),
    ],
)
def test_errors_are_one_line(run, arguments, experiment, message):
    with pytest.raises(SystemExit, match=message):
        run(arguments, experiment)


@pytest.mark.parametrize("experiment", [eth80.EXPERIMENT, bbt.EXPERIMENT])
def test_random_splits_have_the_published_sizes(experiment):
    train, test, classes, *_ = experiment.shape
    sets = data.Matrices(np.ones((train + test, 1, 1)), labels=np.arange(train + test) % classes)
    first, again, other = (resplit(sets, experiment.train_fraction, s).is_train for s in (0, 0, 1))
    assert first.sum() == train
    assert np.ptp(np.bincount(sets.labels[first])) <= (train % classes > 0)
    assert (first == again).all()
    assert (first != other).any()


def test_a_network_can_give_the_matrices(run, tmp_path, write_video, tiny_network, rng):
    for number in range(8):
        frames = rng.integers(256, size=(10, 32, 32), dtype=np.uint8)
        write_video(tmp_path / "clips" / str(number % 2) / f"{number}.mp4", frames)
    line = "--data clips --methods cdl default --features"
    results = run(f"{line} {tiny_network}", compare.EXPERIMENT)
    assert "32 features" in results["description"]
    assert results["runs"]["kernel"][0]["details"]["mix"]
    assert "400 features" in run(f"{line} pixels", compare.EXPERIMENT)["description"]
