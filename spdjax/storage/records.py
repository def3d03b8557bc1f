"""Classes that can be saved, and the tags by which files name them."""

import dataclasses
import importlib
import sys
from pathlib import Path
from typing import Any, ClassVar

from flax import struct

from spdjax.storage.writing import PathLike

BUILT_IN = "spdjax/"  # begins the tag of every record in this package

# The packages that define records. They are imported in turn until a built-in tag is known.
_HOMES = ("data", "search", "train", "encoders", "baselines", "features", "archive")
_CLASSES: dict[str, type] = {}


class Record(struct.PyTreeNode):
    """A frozen pytree that can be saved. Its tag and its field names are part of the file format.

    `class Signs(Record, tag="mylab/Signs")` can be renamed or moved, and its files still open. The
    default tag is the module and the name, such as "mylab.hashing.Signs". A field that is added
    later needs a default, which older files then take.
    """

    # If set, the record is only the saved form of this class, whose own `load` opens the file.
    _opens_as: ClassVar[Any] = None

    def __init_subclass__(cls, tag: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        built_in = cls.__module__.startswith("spdjax.")
        if tag is None and not built_in:
            tag = _origin(cls)
        cls._saved_as = tag  # type: ignore[attr-defined]
        if tag is None:
            return
        if tag.startswith(BUILT_IN) != built_in:
            raise TypeError(f"tags begin with {BUILT_IN!r} in spdjax, and only there: not {tag!r}")
        if (owner := _origin(_CLASSES.get(tag, cls))) != _origin(cls):
            raise TypeError(f"the tag {tag!r} belongs to {owner}: choose another")
        _CLASSES[tag] = cls

    def save(self, path: PathLike) -> None:
        """Write this object to `path`, atomically. `spdjax.load` reads it back."""
        from spdjax import storage

        storage.save(path, self)


def tag_of(record: Any) -> str:
    """The tag of a record class. It is an error if loading that tag would give another class."""
    if (tag := record._saved_as) is None:
        raise TypeError(f'cannot save a {record.__name__}: give its class tag="{BUILT_IN}..."')
    # A script that is both run and imported defines each class twice, in modules of two names.
    if _CLASSES[tag] is not record and _CLASSES[tag].__module__ == record.__module__:
        raise TypeError(
            f"cannot save this {record.__name__}, since a later class has taken its tag {tag!r}: "
            "make the object again, or give each class a tag of its own"
        )
    return tag


def by_tag(tag: str) -> type:
    """The class that has this tag."""
    if record := _find(tag):
        return record
    if tag.startswith(BUILT_IN):
        raise ValueError(f"it holds a {tag}, which this release does not know: upgrade spdjax")
    raise ValueError(
        f"it holds a {tag}: import the module that defines it or, if the class has moved, declare "
        f'it with tag="{tag}"'
    )


def by_class_name(name: str) -> type:
    """The class that a format 1 file means. That format has class names in place of tags."""
    if record := _find(BUILT_IN + name) or _find(name):
        return record
    namesakes = [record for record in _CLASSES.values() if record.__name__ == name]
    if len(namesakes) > 1:
        origins = " or ".join(map(_origin, namesakes))
        raise ValueError(f"its {name} could be {origins}: import only the one that saved it")
    return namesakes[0] if namesakes else by_tag(name)


def construct(record: type, fields: dict[str, Any]) -> Any:
    """An instance of `record`. Fields that the file lacks take their defaults."""
    if unknown := fields.keys() - {field.name for field in dataclasses.fields(record)}:
        raise ValueError(
            f"its {record.__name__} has the field {min(unknown)!r}, which {_origin(record)} lacks: "
            "upgrade to the version that saved it"
        )
    return record(**fields)


def _find(tag: str) -> type | None:
    for home in _HOMES if tag.startswith(BUILT_IN) else ():
        if tag not in _CLASSES:
            importlib.import_module(f"spdjax.{home}")
    return _CLASSES.get(tag)


def _origin(record: type) -> str:
    """The class's module and name. A script counts as the module that importing it would give."""
    name, module = record.__module__, sys.modules.get(record.__module__)
    if name in ("__main__", "__mp_main__") and (file := getattr(module, "__file__", None)):
        name = getattr(getattr(module, "__spec__", None), "name", Path(file).stem)
    return f"{name}.{record.__qualname__}"
