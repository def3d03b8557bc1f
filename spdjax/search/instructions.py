"""The distances as vector instructions for Numba's kernels.

Left to itself, LLVM stops vectorising at about 1,000 bits a code, so the lanes are spelled out. It
lowers them to whatever the processor has.
"""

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
    """A tuple with, for each lane's query, its least distance to `words[start:stop]`.

    `kind` names the distance, `width` counts the words of a code, and `query` is a flat array that
    interleaves the lanes' words or tables.
    """
    name, count = kind.literal_value, lanes.literal_value
    result = types.UniTuple(types.int32 if name == "Hamming" else types.float32, count)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        entries = context.make_array(query)(context, builder, args[3]).data
        codes = context.make_array(words)(context, builder, args[4]).data
        emit = _Emitter(builder, count, entries, context.get_value_type(query.dtype))
        far = emit.count_type(2**31 - 1) if name == "Hamming" else F32(float("inf"))
        best = cgutils.alloca_once_value(builder, emit.spread(far))
        less = builder.icmp_unsigned if name == "Hamming" else builder.fcmp_ordered
        with cgutils.for_range(builder, args[6], start=args[5]) as row:
            first = builder.gep(codes, [builder.mul(row.index, I64(width.literal_value))])
            code = [builder.load(builder.gep(first, [I64(w)])) for w in range(width.literal_value)]
            new, old = getattr(emit, name)(code), builder.load(best)
            builder.store(builder.select(less("<", new, old), new, old), best)
        best = builder.load(best)
        best = builder.trunc(best, emit.wide(I32)) if name == "Hamming" else best
        each = (
            [builder.extract_element(best, I32(i)) for i in range(count)] if count > 1 else [best]
        )
        return context.make_tuple(builder, result, each)

    return result(kind, width, lanes, query, words, types.int64, types.int64), generate


class _Emitter:
    """Writes the distance from one code to every lane's query. One lane is a plain scalar."""

    def __init__(self, builder: Any, lanes: int, entries: Any, entry_type: Any) -> None:
        self.builder, self.lanes = builder, lanes
        self.entries = builder.bitcast(entries, self.wide(entry_type).as_pointer())
        self.entry_type = entry_type
        self.count_type = I64 if entry_type == I64 else I32

    def Hamming(self, code: list[Any]) -> Any:
        return self.count(self.builder.xor, code)

    def SphericalHamming(self, code: list[Any]) -> Any:
        b = self.builder
        differing, shared = (
            b.sitofp(b.trunc(self.count(join, code), self.wide(I32)), self.wide(F32))
            for join in (b.xor, b.and_)
        )
        return b.fdiv(differing, b.fadd(shared, self.spread(F32(0.1))))

    def Lookup(self, code: list[Any]) -> Any:
        b = self.builder
        places = [b.add(b.zext(byte, I64), I64(256 * m)) for m, byte in enumerate(code)]
        return reduce(b.fadd, map(self.entry, places))

    def count(self, join: Any, code: list[Any]) -> Any:
        b, wide = self.builder, self.wide(self.entry_type)
        suffix = f"v{self.lanes}{self.entry_type}" if self.lanes > 1 else self.entry_type
        signature = ir.FunctionType(wide, [wide])
        popcount = cgutils.get_or_insert_function(b.module, signature, f"llvm.ctpop.{suffix}")
        joined = (join(self.entry(I64(w)), self.spread(word)) for w, word in enumerate(code))
        counts = (b.zext(b.call(popcount, [bits]), self.wide(self.count_type)) for bits in joined)
        return reduce(b.add, counts)

    def entry(self, place: Any) -> Any:
        return self.builder.load(self.builder.gep(self.entries, [place]), align=1)

    def spread(self, scalar: Any) -> Any:
        if self.lanes == 1:
            return scalar
        first = self.builder.insert_element(self.wide(scalar.type)(None), scalar, I32(0))
        return self.builder.shuffle_vector(first, first, self.wide(I32)(None))

    def wide(self, scalar_type: Any) -> Any:
        return ir.VectorType(scalar_type, self.lanes) if self.lanes > 1 else scalar_type
