import numpy as np
import pytest

from spdjax import data

ROWS = "dog/2,b,test\ncat/1,a,train\n"


@pytest.mark.parametrize(
    "text",
    [
        "path,label,split\n" + ROWS,
        ROWS,
        "\ufeffPath,Label,Split\r\n" + ROWS.replace("\n", "\r\n"),
        "sep=;\n" + ("path,label,split\n" + ROWS).replace(",", ";"),
        ("File name,Class,Split\n" + ROWS).replace(",", "\t"),
        "Videos,,\nvideo,label,set\n" + ROWS,
        'path;label;split;notes\n"""dog/2""";b;test;"one,\ntwo,"\ncat/1;a;train;\n',
        "My clips,,\n,,\npath,label,split\n" + ROWS + ",,\n\n",
        'id, split, notes, label, path,\n1, Test, "x, y", b, dog\\2,\n2, TRAIN,, "a", ./cat/1/ ,\n',
    ],
)
def test_manifests_as_spreadsheets_save_them(clean, pixels, text):
    (clean / "list.csv").write_bytes(text.encode())
    sets = data.load(clean / "list.csv")
    np.testing.assert_array_equal(sets.frames, pixels[[3, 0]].reshape(-1, 20, 20))
    assert (sets.labels.tolist(), sets.is_train.tolist()) == (["b", "a"], [False, True])


def test_optional_columns_and_absolute_paths(clean, tmp_path):
    (tmp_path / "list.csv").write_text(f"path\n{clean / 'cat' / '1'}\n")
    sets = data.load(tmp_path / "list.csv")
    assert (len(sets), sets.labels, sets.is_train) == (1, None, None)
    (clean / "list.csv").write_text("path,label\ncat/1,3.0\ncat/2,1.20e+01\n")
    assert data.load(clean / "list.csv").labels.tolist() == [3, 12]
    (clean / "list.csv").write_text("path,label\ncat/1,1\xa0200\n", "utf-8")
    assert data.load(clean / "list.csv").labels.tolist() == [1200]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("cat/9,a,train", "line 4: there is no .*9"),
        ("cat/2,,train", "line 4: the label is missing"),
        ("cat/2,#N/A,train", "line 4: the label is missing"),
        ("cat/2,a", "line 4: the split is missing"),
        ("cat/2,a,1", "line 4: the split is '1'"),
        ("cat/2,A,train", "line 4: 'A' is spelled 'a'"),
        ("./cat/1,b,test", "line 4: .* already listed on line 3"),
        ("cat,a,train", "line 4: .* holds 2 sets"),
        ('cat/2,"a,train\ndog/1,b,test', "line 4: check its quotation marks"),
        ("cat/2,a, or b,train", "line 4: .* more cells than the header"),
        ("cat/2,caf\xe9,train", "CSV UTF-8"),
    ],
)
def test_bad_rows_are_named(clean, row, message):
    (clean / "list.csv").write_text("path,label,split\n" + ROWS + row, "latin-1")
    with pytest.raises(ValueError, match=message):
        data.load(clean / "list.csv")


@pytest.mark.parametrize("label", ["cat\0", "\u200bcat", "\x1b[32mcat\x1b[0m"])
def test_invisible_characters_do_not_make_a_new_class(clean, label):
    (clean / "list.csv").write_text(f"path,label\ncat/1,cat\ndog/1,{label}\n", "utf-8")
    with pytest.raises(ValueError, match=r"line 3: .* is spelled 'cat'"):
        data.load(clean / "list.csv")


def test_an_unknown_header(clean):
    (clean / "list.csv").write_text("where,what,when\n" + ROWS)
    with pytest.raises(ValueError, match="needs the header 'path,label'"):
        data.load(clean / "list.csv")
