"""The bytes of a saved file: a safetensors file whose first tensor holds checksums of the rest.

The first checksum covers the header. Each of the others covers one block of one tensor, so a
reader can check just the part that it uses.
"""

import json
from collections.abc import Iterable

import numpy as np
import xxhash
from jaxtyping import UInt8
from numpy.lib.array_utils import byte_bounds

from spdjax.threads import parallel_map, slices

FORMAT_VERSION = 2
BLOCK_BYTES = 2**20
CHECKSUMS = "checksums"


def pieces(tree: str, arrays: dict[str, np.ndarray]) -> list[memoryview]:
    """The bytes of a file, in order. The `arrays` are contiguous, and are not copied."""
    widest_first = sorted(arrays.items(), key=lambda item: -item[1].itemsize)  # for alignment
    buffers = [array.reshape(-1).view(np.uint8) for _, array in widest_first]
    blocks = [buffer[some].data for buffer in buffers for some in slices(len(buffer), BLOCK_BYTES)]
    checksums = np.empty(1 + len(blocks), "<u8")
    header = _header(tree, {CHECKSUMS: checksums, **dict(widest_first)})
    checksums[:] = _checksums([header, *blocks])
    return [header, checksums.data, *(buffer.data for buffer in buffers)]


class Contents:
    """The `tree` and the `tensors` in the bytes of a file. Only the header is checked at first."""

    def __init__(self, whole: UInt8[np.ndarray, " bytes"], name: str) -> None:
        self.name, self._whole = name, np.asarray(whole)
        try:
            body = 8 + int.from_bytes(whole[:8].tobytes(), "little")
            header = json.loads(whole[8:body].tobytes() if body <= len(whole) else b"")
            metadata = header.pop("__metadata__")
            self.version = int(metadata["spdjax"])
            if self.version <= FORMAT_VERSION:
                self.tree: str = metadata["tree"]
                spans = self._spans(header, body)
                self.tensors = {key: whole[span] for key, span in spans.items()}
                self._read_checksums(spans, body)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{name} is damaged, truncated or is not a spdjax file") from error
        if self.version > FORMAT_VERSION:
            raise ValueError(
                f"{name} has format version {self.version}, and this release reads up to "
                f"{FORMAT_VERSION}: upgrade spdjax"
            )
        self._check(self._starts == 0)

    def check(self, arrays: Iterable[np.ndarray]) -> None:
        """Refuse damage in `arrays`, which are views of the file."""
        self._check(self._blocks_of(arrays))

    def check_all(self, but: Iterable[np.ndarray] = ()) -> None:
        """Refuse damage anywhere, apart from the tensors in `but`."""
        self._check(~self._blocks_of(but))

    def _spans(self, header: dict, body: int) -> dict[str, slice]:
        """Where each tensor lies, in the order of the file."""
        offsets = sorted((entry["data_offsets"], key) for key, entry in header.items())
        spans = {key: slice(body + start, body + stop) for (start, stop), key in offsets}
        if max((span.stop for span in spans.values()), default=body) != len(self._whole):
            raise ValueError("the file has the wrong length")
        return spans

    def _read_checksums(self, spans: dict[str, slice], body: int) -> None:
        blocks, self._expected = [], np.empty(0, "<u8")
        # Format 1 has no checksums. A file whose version was damaged into 1 still has them.
        if self.version != 1 or CHECKSUMS in spans:
            self._expected, blocks = self._whole[spans.pop(CHECKSUMS)].view("<u8"), [slice(0, body)]
            for span in spans.values():
                blocks += slices(min(span.stop, len(self._whole)), BLOCK_BYTES, max(span.start, 0))
        if len(blocks) != len(self._expected):
            raise ValueError("the checksums do not match the tensors")
        self._starts = np.array([block.start for block in blocks], np.int64)
        self._stops = np.array([block.stop for block in blocks], np.int64)

    def _blocks_of(self, arrays: Iterable[np.ndarray]) -> np.ndarray:
        chosen = np.zeros(len(self._starts), bool)
        for array in (array for array in arrays if array.size):
            start, stop = (address - self._whole.ctypes.data for address in byte_bounds(array))
            chosen |= (self._starts < stop) & (self._stops > start)
        return chosen

    def _check(self, chosen: np.ndarray) -> None:
        starts, stops = self._starts[chosen], self._stops[chosen]
        blocks = [self._whole[start:stop].data for start, stop in zip(starts, stops, strict=True)]
        for block in np.flatnonzero(_checksums(blocks) != self._expected[chosen]):
            raise ValueError(
                f"{self.name} is damaged: bytes {starts[block]:,} to {stops[block]:,} do not match "
                "their checksum, so restore it from a copy or make it again"
            )


def _header(tree: str, tensors: dict[str, np.ndarray]) -> memoryview:
    """A safetensors header, with its length in front.

    The library is not used for this: it writes through a scratch file that a kill leaves behind,
    and it reads only by path, which another process may give to a new file at any moment.
    """
    entries: dict[str, dict] = {"__metadata__": {"spdjax": str(FORMAT_VERSION), "tree": tree}}
    start = 0
    for key, tensor in tensors.items():
        kind, stop = tensor.dtype.kind.upper(), start + tensor.nbytes
        dtype = "BOOL" if kind == "B" else f"{kind}{8 * tensor.itemsize}"
        entries[key] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [start, stop]}
        start = stop
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return memoryview(len(text).to_bytes(8, "little") + text)


def _checksums(blocks: list[memoryview]) -> np.ndarray:
    return np.array(parallel_map(xxhash.xxh3_64_intdigest, blocks), "<u8")
