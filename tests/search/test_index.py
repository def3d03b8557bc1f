import copy
import logging
import pickle
from pathlib import Path

import jax
import numpy as np
import pytest

import spdjax
from spdjax import Index, metrics
from spdjax.codes import from_signs
from spdjax.distances import Hamming, Lookup
from spdjax.storage import Record


class SignsForTests(Record):
    offset: np.ndarray
    bits = 12

    def encode(self, items):
        if np.isnan(items).any():
            raise ValueError(f"row {np.argwhere(np.isnan(items))[0, 0]} is NaN")
        return from_signs(np.asarray(items) - self.offset)

    def query(self, items):
        return Hamming(self.encode(items))


def column(*codes):
    return np.array(codes, np.uint8).reshape(-1, 1)


FOUR = column(0, 1, 3, 7)


def test_short_results_are_padded_after_the_id_map():
    distances, ids = Index.from_codes(FOUR).search(column(0), 6)
    assert ids.tolist() == [[0, 1, 2, 3, -1, -1]]
    assert distances.tolist() == [[0, 1, 2, 3, 2**31 - 1, 2**31 - 1]]
    named = Index.from_codes(FOUR[:2], ["é", Path("b.mp4")])
    assert named.search(column(0), 3)[1].tolist() == [["é", "b.mp4", -1]]


def test_no_items_and_no_queries():
    assert Index().search(column(0), 2)[1].tolist() == [[-1, -1]]
    assert Index.from_codes(FOUR).search(column(), 2)[1].shape == (0, 2)
    assert Index().radius_search(column(0), 8)[1][0].tolist() == []


@pytest.mark.parametrize("mmap", [False, True])
def test_removal_survives_saving(tmp_path, mmap):
    index = Index.from_codes(FOUR, [0, 1, 2, 7])
    assert index.remove([0, 99]) == 1
    index.save(tmp_path / "index")
    for each in (index, Index.load(tmp_path / "index", mmap=mmap)):
        assert [x.item() for x in each.search(column(3), 1)] == [0, 2]


def test_default_ids_are_never_reused(tmp_path):
    index = Index.from_codes(FOUR, [0, 1, 2, 7])
    index.remove(7)
    index.save(tmp_path / "index")
    index = Index.load(tmp_path / "index")
    index.add(FOUR[:2])
    assert index.ids.tolist() == [0, 1, 2, 8, 9]


@pytest.mark.parametrize("allowed", [[12, 13], {12, 13, 99}, np.array([0, 0, 1, 1], bool)])
def test_filter_by_ids_or_mask(allowed):
    index = Index.from_codes(FOUR, [10, 11, 12, 13])
    assert index.search(column(0), 3, allowed=allowed)[1].tolist() == [[12, 13, -1]]
    assert index.search(column(0), 1, allowed=[])[1].tolist() == [[-1]]


def test_string_ids_match_only_whole():
    index = Index.from_codes(column(0, 1, 3, 7, 15), ["b", "ab", "zz", "a", "b"])
    assert index.search(column(0), 3, allowed=["b", "abc", "b"])[1].tolist() == [["b", "b", -1]]
    assert index.remove(["z", "a"]) == 1
    assert index.ids.tolist() == ["b", "ab", "zz", "b"]


def test_radius_search(problem):
    distances, ids = Index.from_codes(FOUR).radius_search(column(0, 255), 2)
    assert [x.tolist() for x in ids] == [x.tolist() for x in distances] == [[0, 1, 2], []]
    queries, codes = problem(Hamming, 4, 3000, 2)
    matrix = np.asarray(queries.to(codes))
    for radius in (3, 10):
        _, ids = Index.from_codes(codes).radius_search(queries, radius)
        for row, found in zip(matrix, ids, strict=True):
            assert found.tolist() == np.argsort(row, kind="stable")[: sum(row <= radius)].tolist()


def test_wide_ids_and_codes_stay_whole():
    codes = np.array([[0], [1 << 40]], np.uint64)
    distances, ids = Index.from_codes(codes, [5, 2**40 + 5]).search(codes[:1], 2)
    assert (distances.tolist(), ids.tolist()) == ([[0, 1]], [[5, 2**40 + 5]])


@pytest.mark.parametrize("shards", [0, 2])
def test_single_additions_rarely_compile(rng, mesh, caplog, shards):
    codes = rng.permutation(256).astype(np.uint8)[:100, None]
    index = Index(mesh=mesh(shards) if shards else None)
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        for i, code in enumerate(codes):
            index.add(code[None])
            assert index.search(code[None], 10)[1][0, 0] == i
    compilations = caplog.text.count("Compiling")
    assert bool(shards) <= compilations <= 3


def test_the_index_owns_its_arrays():
    codes, ids = FOUR.copy(), np.arange(4)
    index = Index.from_codes(codes, ids)
    codes[:], ids[:] = 255, 9
    assert index.search(column(7), 1)[1].item() == 3
    assert not index.codes.flags.writeable


def test_copies_grow_apart():
    index = Index()
    for code in range(5):
        index.add(column(code))
    twin = copy.copy(index)
    index.add(column(8))
    twin.add(column(9))
    assert (index.codes[-1].item(), twin.codes[-1].item()) == (8, 9)


def test_votes_go_to_the_commonest_label_and_then_the_nearest():
    index = Index.from_codes(FOUR, labels=["z", "b", "b", "z"])
    assert [index.classify(column(0), k).item() for k in (1, 2, 3, 9)] == ["z", "z", "b", "z"]
    assert index.classify(column(0, 3, 7), allowed=[0, 2]).tolist() == ["z", "b", "b"]


def test_rerank_orders_only_the_shortlist():
    index, finer = Index.from_codes(FOUR), lambda queries, ids: np.array([3.0, 2, 2, 0])[ids]
    distances, ids = index.rerank(column(0), finer, 2, shortlist=3)
    assert (distances.tolist(), ids.tolist()) == ([[2, 2]], [[1, 2]])
    assert index.rerank(column(0), finer, 5)[1].tolist() == [[3, 1, 2, 0, -1]]


def test_a_file_keeps_the_encoder_ids_and_labels_and_can_grow(rng, tmp_path):
    items, path = rng.normal(size=(5, 12)), tmp_path / "index"
    index = Index(SignsForTests(rng.normal(size=12)))
    index.add(items[:4], list("abcd"), list("xxyy"))
    index.save(path)
    index = Index.load(path, mmap=True)
    assert isinstance(index.codes, np.memmap)
    index.add(items[4:], ["a longer/名前.mp4"], ["zebra"])
    index.save(path)
    for each in (spdjax.load(path), spdjax.load(path, Index), pickle.loads(pickle.dumps(index))):
        assert each.search(items, 1)[1][:, 0].tolist() == [*"abcd", "a longer/名前.mp4"]
        assert each.classify(items).tolist() == [*"xxyy", "zebra"]


def test_truncated_and_foreign_files_are_named(tmp_path):
    Index.from_codes(FOUR).save(tmp_path / "cut")
    (tmp_path / "cut").write_bytes((tmp_path / "cut").read_bytes()[:-1])
    (tmp_path / "text").write_text("not an index")
    SignsForTests(np.zeros(12)).save(tmp_path / "encoder")
    for name, cause in [
        ("cut", "truncated"),
        ("text", "not a spdjax"),
        ("encoder", "holds a Signs"),
    ]:
        with pytest.raises(ValueError, match=f"{name}.*{cause}"):
            Index.load(tmp_path / name)


def test_many_queries_go_in_batches(rng, monkeypatch):
    items = rng.normal(size=(50, 12))
    index = Index(SignsForTests(np.zeros(12)))
    index.add(items)
    whole = index.search(items, 4)
    monkeypatch.setattr("spdjax.search.queries.TABLE_BYTES", 128 * 12 * 20)
    monkeypatch.setattr("spdjax.search.queries.RESULTS", 4 * 8)
    np.testing.assert_array_equal(index.search(items, 4), whole)
    items[43] = np.nan
    with pytest.raises(ValueError, match="counting from query 40: row 3"):
        index.search(items)


def test_metrics_read_the_distances_lazily(rng, problem):
    queries, codes = problem(Hamming, 4, 3000, 2)
    labels = range(4), rng.integers(4, size=3000)
    lazy = metrics.mean_average_precision(Index.from_codes(codes).distances(queries), *labels)
    assert lazy == metrics.mean_average_precision(queries.to(codes), *labels)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.add(FOUR, [1, 2], list("abab")), "2 ids for 4 items"),
        (lambda x: x.add(FOUR, None, ["a"]), "1 labels for 4 items"),
        (lambda x: x.add(FOUR), "give labels"),
        (lambda x: x.add(FOUR, list("abcd"), list("abab")), "ids are numbers, but these are str"),
        (lambda x: x.add(FOUR, None, range(4)), "labels are strings, but these are numbers"),
        (lambda x: x.add(FOUR, [1, "a", 2, 3], list("abab")), "mix strings"),
        (lambda x: x.add(FOUR[:1], [-1], ["a"]), "id -1"),
        (lambda x: x.add(FOUR[:1], [2**63], ["a"]), "fit int64"),
        (lambda x: x.add(FOUR[:1], [0.5], ["a"]), "fit int64"),
        (lambda x: x.add(FOUR.reshape(2, 2), None, list("ab")), "rows of 1 .* rows of 2"),
        (lambda x: x.add(FOUR.astype(bool)), "codes.pack"),
        (lambda x: x.search(FOUR.T), "do not match"),
        (lambda x: x.search(FOUR[0]), "leading axis"),
        (lambda x: x.search(FOUR, 0), "at least 1"),
        (lambda x: x.search(FOUR, allowed=[True]), "each of 4 items"),
        (lambda x: x.search(Lookup(np.full((1, 1, 256), np.nan))), "query 0 are not finite"),
        (lambda x: x.remove("a"), "ids are numbers"),
        (lambda x: x.classify(FOUR, allowed=[]), "no items to vote"),
        (lambda x: x.rerank(FOUR, lambda queries, ids: ids[0]), r"shape \(4, 4\)"),
        (lambda x: Index.from_codes(FOUR).classify(FOUR), "pass labels"),
        (lambda x: Index(FOUR), "from_codes"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    index = Index.from_codes(FOUR, labels=list("abab"))
    with pytest.raises((ValueError, TypeError), match=message):
        call(index)
    index.add(column(15), labels=["c"])
    assert (index.ids.tolist(), index.labels.tolist()) == ([0, 1, 2, 3, 4], list("ababc"))
    assert index.codes.ravel().tolist() == [0, 1, 3, 7, 15]


def test_a_vector_of_uint64_has_a_code_in_each_word():
    words = np.array([0, 1 << 40], np.uint64)
    assert Index.from_codes(words).search(words[:1], 2)[0].tolist() == [[0, 1]]


def test_padded_results_may_be_passed_back():
    index = Index.from_codes(FOUR[:2], ["a", "b"])
    _, ids = index.search(column(0), 2, allowed={"b": 0}.keys())
    assert ids.tolist() == [["b", -1]]
    assert index.remove(ids) == 1


def test_labels_of_another_shape_are_not_broadcast():
    index = Index.from_codes(FOUR, labels=np.zeros((4, 2, 3)))
    with pytest.raises(ValueError, match="rows of 2 × 3 numbers, but these are rows of 2 × 1"):
        index.add(FOUR, labels=np.zeros((4, 2, 1)))


def test_slips_that_would_give_wrong_answers_are_refused():
    with pytest.raises(ValueError, match="give a mask as bools"):
        Index.from_codes(FOUR).search(column(0), allowed=[0, 0, 1, 1])
    with pytest.raises(ValueError, match=r"labels hold NaN, at \[1\]"):
        Index.from_codes(FOUR[:2], labels=[1, np.nan])
    with pytest.raises(TypeError, match="no signs"):
        from_signs([True, False])
    for queries in (Hamming(np.zeros((1, 2), np.uint8)), Lookup(np.zeros((1, 2, 256)))):
        with pytest.raises(ValueError, match="codes of 2 bytes, not 1"):
            queries.to(FOUR)
