import json

import h5py
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from experiments.hashing import __main__ as command
from experiments.hashing import problem


def test_true_neighbours_match_brute_force_far_from_the_origin(rng, monkeypatch):
    monkeypatch.setattr(problem, "_TILE", 100)
    database, queries = rng.normal(size=(300, 5)) + 1e6, rng.normal(size=(7, 5)) + 1e6
    expected = cdist(queries, database).argsort(1)[:, :120]
    np.testing.assert_array_equal(problem.true_neighbours(database, queries, 120), expected)


def test_a_folder_is_read_by_its_names(tmp_path):
    for rows, name in enumerate(["x_learn", "x_base", "x_query", "._x_base", "x_groundtruth"], 3):
        np.save(tmp_path / name, np.zeros((rows, 2)))
    assert [len(part) for part in problem.load(tmp_path, 100)] == [3, 4, 5]
    np.save(tmp_path / "y_base", np.zeros((4, 2)))
    with pytest.raises(ValueError, match=r"x_base\.npy and y_base\.npy"):
        problem.load(tmp_path, 100)


def test_queries_are_held_out_of_a_single_file(tmp_path):
    np.save(tmp_path / "x", np.arange(100)[:, None])
    _, database, queries = problem.load(tmp_path / "x.npy", 7)
    assert len(queries) == 7
    assert sorted([*database.ravel(), *queries.ravel()]) == list(range(100))


def test_an_hdf5_file_sets_the_metric(rng, tmp_path):
    path, train, test = tmp_path / "x.hdf5", rng.normal(size=(50, 4)), rng.normal(size=(5, 4))
    with h5py.File(path, "w") as file:
        file.update(train=train, test=test)
        file.attrs["distance"] = "angular"
    _, database, queries = problem.load(path, 100)
    expected = cdist(test, train, "cosine").argsort(1)[:, :3]
    np.testing.assert_array_equal(problem.true_neighbours(database, queries, 3), expected)
    with h5py.File(path, "a") as file:
        file.attrs["distance"] = "jaccard"
    with pytest.raises(ValueError, match="jaccard"):
        problem.load(path, 100)


def test_the_sweep_writes_its_results_and_resumes(rng, tmp_path, monkeypatch, capsys):
    np.save(tmp_path / "synthetic", rng.normal(size=(400, 8)))
    argv = ["--data", str(tmp_path / "synthetic.npy"), "--out", str(tmp_path / "out"), "--k", "10"]
    argv += ["--methods", "LSH", "ITQ", "PQ", "--bits", "8", "12", "128"]
    command.main(argv)
    [folder] = (tmp_path / "out").iterdir()
    results = json.loads((folder / "results.json").read_text())["results"]
    assert results["LSH"]["128"]["Hamming"]["mAP"] > 2 * results["LSH"]["8"]["Hamming"]["mAP"]
    assert results["PQ"]["8"]["asymmetric"]["mAP"] > results["PQ"]["8"]["symmetric"]["mAP"]
    assert results["ITQ"]["128"] == results["PQ"]["128"] == results["PQ"]["12"] == {}
    assert (folder / "plot.png").read_bytes().startswith(b"\x89PNG")
    printed = capsys.readouterr().out
    assert (folder / "tables.md").read_text("utf-8") in printed

    monkeypatch.setattr(command, "score", lambda *_: pytest.fail("fitted again"))
    command.main(argv)
    assert capsys.readouterr().out == printed


def test_missing_data_is_one_line(tmp_path):
    with pytest.raises(SystemExit, match=r"error: .* no database file"):
        command.main(["--data", str(tmp_path)])
