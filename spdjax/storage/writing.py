"""Replace a file as a whole, with one writer at a time."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Raise an OSError that names `path`, if `replacing` it is bound to fail."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: the folder {target.parent} is read-only")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is a folder or a device, so name a file")


def version(path: PathLike) -> tuple[int, ...] | None:
    """A value that changes whenever the file is written, or None if there is no file."""
    try:
        status = Path(path).stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Make every other thread and process that saves to `path` wait until the block ends.

    The block itself may save there, and readers never wait. A process that dies frees its lock.
    """
    import filelock

    check_writable(path)
    file = _beside(Path(path).resolve(), ".lock")
    # Any user who may replace the file must be able to take over a lock that a kill left behind.
    lock = filelock.FileLock(file, mode=0o666, is_singleton=True)
    with lock:
        try:
            yield
        finally:
            if lock.lock_counter == 1:  # filelock tries again if the file that it locked is gone
                with suppress(OSError):
                    file.unlink()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only if the block succeeds.

    The lock is held throughout. The new file keeps the owner and the permissions of the old one.
    """
    target = Path(path).resolve()
    scratch = _beside(target, f"-new{target.suffix[:16]}")
    with locked(path):
        try:
            scratch.unlink(missing_ok=True)  # left by a writer that was killed
            scratch.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            yield scratch
            with scratch.open("rb+") as file:
                if target.exists():
                    _copy_access(target, scratch)
                os.fsync(file.fileno())
            scratch.replace(target)
            _flush_folder(target.parent)
        finally:
            scratch.unlink(missing_ok=True)


def _beside(target: Path, ending: str) -> Path:
    """A hidden path that belongs to `target`. A digest keeps it short, however long the name."""
    digest = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]
    return target.with_name(f".spdjax-{digest}{ending}")


def _copy_access(old: Path, new: Path) -> None:
    """Copy the group, permissions, access lists and owner, as far as this user is allowed to."""
    status, written = old.stat(), new.stat()
    if hasattr(os, "chown"):
        for owner in (-1, status.st_uid):  # the group first, as only root may set the owner
            with suppress(OSError):
                os.chown(new, owner, status.st_gid, follow_symlinks=False)
    with suppress(PermissionError):  # some file systems have no permissions
        shutil.copystat(old, new)
        os.utime(new, ns=(written.st_atime_ns, written.st_mtime_ns))


def _flush_folder(folder: Path) -> None:
    """Make a rename survive a power cut, on systems that can flush a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
