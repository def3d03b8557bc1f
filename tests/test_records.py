"""A record comes back as its own class, or is refused."""

import json

import pytest
import safetensors.numpy

from spdjax import storage
from spdjax.storage import records


@pytest.fixture(autouse=True)
def define():
    """Defines a record as a user's module would. The classes are forgotten after the test."""
    added = []

    def define(module, name, tag=None, **defaults):
        body = {"__module__": module, "__annotations__": dict.fromkeys(defaults, int), **defaults}
        added.append(type(name, (storage.Record,), body, tag=tag))
        return added[-1]

    def forget():
        while added:
            records._CLASSES.pop(added.pop()._saved_as, None)

    define.forget = forget
    yield define
    forget()


def test_classes_of_one_name_come_back_as_themselves(define):
    classes = [define(module, "Kernel", size=1) for module in ("first", "second")]
    assert list(map(type, storage.loads(storage.dumps([each() for each in classes])))) == classes


def test_a_namesake_does_not_stand_in_for_a_missing_class(define):
    saved = storage.dumps(define("first", "Signs", size=1)())
    define.forget()
    define("second", "Signs", size=1)
    with pytest.raises(ValueError, match=r'declare it with tag="first\.Signs"'):
        storage.loads(saved)
    moved = define("third", "Signs", "first.Signs", size=1)
    assert type(storage.loads(saved)) is moved


def test_a_tag_outlives_a_new_name_a_new_module_and_a_new_field(define):
    saved = storage.dumps(define("first", "Old", "lab/Signs", size=1)(7))
    define.forget()
    new = define("second", "New", "lab/Signs", size=1, added=2)
    assert storage.loads(saved) == new(7, 2)
    newer = storage.dumps(new())
    with pytest.raises(TypeError, match=r"belongs to second\.New"):
        define("first", "Old", "lab/Signs", size=1)
    define.forget()
    define("first", "Old", "lab/Signs", size=1)
    with pytest.raises(ValueError, match="has the field 'added'"):
        storage.loads(newer)


def test_a_class_that_was_defined_again_is_not_saved_as_its_successor(define):
    earlier, _ = define("first", "Signs", size=1), define("first", "Signs", size=2)
    with pytest.raises(TypeError, match="a later class has taken its tag"):
        storage.dumps(earlier())


def test_format_1_finds_a_users_class_by_name_unless_two_have_it(define, tmp_path):
    tree = {"record": "Signs", "fields": {"dict": {"size": 7}}}
    safetensors.numpy.save_file({}, tmp_path / "old", {"spdjax": "1", "tree": json.dumps(tree)})
    first = define("first", "Signs", size=1)
    assert storage.load(tmp_path / "old") == first(7)
    define("second", "Signs", size=1)
    with pytest.raises(ValueError, match=r"could be first\.Signs or second\.Signs"):
        storage.load(tmp_path / "old")
