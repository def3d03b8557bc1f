"""The distances as vector instructions, for Numba's kernels.

Left to itself, LLVM vectorises long codes badly or not at all, so the vectors are spelled out. It
lowers them to whatever the processor has.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

I32, I64, F32 = ir.IntType(32), ir.IntType(64), ir.FloatType()


@intrinsic(prefer_literal=True)
def least(
    typing: Any, kind: Any, width: Any, lanes: Any, query: Any, words: Any, start: Any, stop: Any
) -> Any:
    """The least distance from each of `lanes` queries to the codes `words[start:stop]`, as a tuple.

    `kind` names the distance, `width` counts the words of a code, and `query` holds the queries'
    words or tables, with the lanes on its last axis.
    """
    whole, count = kind.literal_value == "hamming", lanes.literal_value
    result = types.UniTuple(types.int32 if whole else types.float32, count)

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Any:
        entries = context.make_array(query)(context, b, args[3]).data
        codes = context.make_array(words)(context, b, args[4]).data
        emit = _Emitter(b, count, width.literal_value, entries, context.get_value_type(query.dtype))
        rounded = query.dtype == types.uint16 and kind.literal_value == "lookup"
        bound = emit.counter(2**31 - 1) if whole else emit.entry(-1) if rounded else F32(math.inf)
        best = cgutils.alloca_once_value(b, emit.spread(bound))
        compare = b.icmp_unsigned if whole or rounded else b.fcmp_ordered
        with cgutils.for_range(b, args[6], start=args[5]) as row:
            code = b.gep(codes, [b.mul(row.index, I64(emit.width))])
            new, old = getattr(emit, kind.literal_value)(code), b.load(best)
            b.store(b.select(compare("<", new, old), new, old), best)
        best = b.trunc(b.load(best), _vector(I32, count)) if whole else b.load(best)
        best = b.uitofp(best, _vector(F32, count)) if rounded else best
        each = [b.extract_element(best, I32(i)) for i in range(count)] if count > 1 else [best]
        return context.make_tuple(b, result, each)

    return result(kind, width, lanes, query, words, types.int64, types.int64), generate


class _Emitter:
    """Writes the distance from one code to each lane's query, with a method for each kernel."""

    def __init__(self, builder: Any, lanes: int, width: int, entries: Any, entry: Any) -> None:
        self.b, self.lanes, self.width = builder, lanes, width
        self.entries, self.entry = entries, entry  # the queries' words or tables, and their type
        self.counter = I64 if entry == I64 else I32

    def hamming(self, code: Any) -> Any:
        return self.count(self.b.xor, code)

    def spherical_hamming(self, code: Any) -> Any:
        differing, common = (
            self.b.sitofp(self.count(join, code), _vector(F32, self.lanes))
            for join in (self.b.xor, self.b.and_)
        )
        return self.b.fdiv(differing, self.b.fadd(common, self.spread(F32(0.1))))

    def lookup(self, code: Any) -> Any:
        b = self.b
        places = (b.add(b.zext(x, I64), I64(256 * m)) for m, x in enumerate(self.words(code)))
        add = b.fadd if self.entry == F32 else b.add
        return reduce(add, (self.load(self.entries, place, self.lanes) for place in places))

    def count(self, join: Callable[[Any, Any], Any], code: Any) -> Any:
        """The bits set in `join(query, code)`."""
        if self.lanes == 1 and self.width > 2:  # with one query, a vector holds one code's words
            bits = join(*(self.load(side, I64(0), self.width) for side in (self.entries, code)))
            return self.call("vector.reduce.add", self.popcount(bits, self.width), self.counter)
        joined = (
            join(self.load(self.entries, I64(w), self.lanes), self.spread(word))
            for w, word in enumerate(self.words(code))
        )
        return reduce(self.b.add, (self.popcount(bits, self.lanes) for bits in joined))

    def popcount(self, bits: Any, size: int) -> Any:
        return self.b.zext(self.call("ctpop", bits, bits.type), _vector(self.counter, size))

    def words(self, code: Any) -> list[Any]:
        return [self.b.load(self.b.gep(code, [I64(w)]), align=1) for w in range(self.width)]

    def load(self, pointer: Any, place: Any, size: int) -> Any:
        address = self.b.gep(pointer, [self.b.mul(place, I64(size))])
        return self.b.load(self.b.bitcast(address, _vector(self.entry, size).as_pointer()), align=1)

    def spread(self, scalar: Any) -> Any:
        if self.lanes == 1:
            return scalar
        first = self.b.insert_element(_vector(scalar.type, self.lanes)(None), scalar, I32(0))
        return self.b.shuffle_vector(first, first, _vector(I32, self.lanes)(None))

    def call(self, name: str, x: Any, result: Any) -> Any:
        suffix = f"v{x.type.count}{x.type.element}" if isinstance(x.type, ir.VectorType) else x.type
        function = ir.FunctionType(result, [x.type])
        return self.b.call(
            cgutils.get_or_insert_function(self.b.module, function, f"llvm.{name}.{suffix}"), [x]
        )


def _vector(element: Any, size: int) -> Any:
    """One element stays a scalar, which leaves LLVM free to vectorise over the rows."""
    return ir.VectorType(element, size) if size > 1 else element
