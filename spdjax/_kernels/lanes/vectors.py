"""A Numba type of 16 floats with their arithmetic, so that scalar code compiles to vector code."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

from spdjax._kernels.lanes import WIDTH

BLOCK = 4  # Four sums at once hide the latency of their arithmetic.
PANEL = BLOCK * WIDTH

# Compiles a function that only kernels call.
routine: Callable[[Any], Any] = numba.njit(  # type: ignore[call-overload]
    error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)
instruction: Callable[..., Callable[..., Any]] = intrinsic  # callers omit the first argument


class Lanes(types.Type):
    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def _elementwise(function: Callable[..., Any], emit: Callable[..., ir.Value]) -> None:
    """Define `function` of lanes and lanes, and of lanes and a number."""

    @type_callable(function)
    def typing(_: Any) -> Callable[..., Lanes | None]:
        return lambda a, b: a if isinstance(a, Lanes) else None

    @lower_builtin(function, Lanes, Lanes)
    @lower_builtin(function, Lanes, types.Number)
    def lowering(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        (a, b), (lanes, other) = values, signature.args
        if other != lanes:
            b = _broadcast(builder, context.cast(builder, b, other, lanes.dtype), lanes.width)
        return emit(builder, a, b)


def _broadcast(builder: ir.IRBuilder, scalar: ir.Value, width: int) -> ir.Value:
    index = ir.IntType(32)
    first = builder.insert_element(ir.VectorType(scalar.type, width)(None), scalar, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, width)(None))


def _call(name: str, builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
    vector = values[0].type
    signature = ir.FunctionType(vector, [vector] * len(values))
    full_name = f"llvm.{name}.v{WIDTH}{vector.element.intrinsic_name}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, full_name), values
    )


def copysign(size: Any, sign: Any) -> Any:
    """Each lane of `size` with the sign of `sign`. It exists only in compiled code."""


def maximum(x: Any, y: Any) -> Any:
    """The greater in each lane. It exists only in compiled code."""


def _exceeds(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", x, y), x.type(1), x.type(0))


for _function, _name in [
    (operator.add, "fadd"),
    (operator.iadd, "fadd"),
    (operator.sub, "fsub"),
    (operator.isub, "fsub"),
    (operator.mul, "fmul"),
    (operator.imul, "fmul"),
    (operator.truediv, "fdiv"),
]:
    _elementwise(_function, lambda b, x, y, name=_name: getattr(b, name)(x, y, flags=["contract"]))
_elementwise(copysign, lambda builder, x, y: _call("copysign", builder, x, y))
_elementwise(maximum, lambda builder, x, y: _call("maxnum", builder, x, y))
_elementwise(operator.gt, _exceeds)  # 1 or 0 in each lane


@instruction
def sqrt(_: Any, x: Lanes) -> Any:
    return x(x), lambda context, builder, signature, values: _call("sqrt", builder, *values)


@instruction
def binade(_: Any, x: Any) -> Any:
    """The greatest power of two up to |x|, by which scaling is exact."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        floats, bits = values[0].type, ir.VectorType(ir.IntType(x.dtype.bitwidth), WIDTH)
        exponent = builder.bitcast(floats(math.inf), bits)
        return builder.bitcast(builder.and_(builder.bitcast(values[0], bits), exponent), floats)

    return x(x), emit


@instruction
def where(_: Any, condition: Lanes, x: Lanes, y: Lanes) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.select(_nonzero(builder, values[0]), *values[1:])

    return x(condition, x, y), emit


@instruction
def any_lane(_: Any, condition: Lanes) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        mask = builder.bitcast(_nonzero(builder, *values), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(condition), emit


def _nonzero(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    return builder.fcmp_ordered("!=", x, x.type(0))


@instruction
def total(_: Any, x: Lanes) -> Any:
    """The sum over the lanes."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        (sums,), index = values, ir.IntType(32)
        for half in 8, 4, 2, 1:
            swapped = ir.VectorType(index, WIDTH)([lane ^ half for lane in range(WIDTH)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, swapped))
        return builder.extract_element(sums, index(0))

    return x.dtype(x), emit


@routine
def plus(sums: tuple, x: Any, y: tuple) -> tuple:
    """Four sums, each plus x times its own y."""
    return sums[0] + x * y[0], sums[1] + x * y[1], sums[2] + x * y[2], sums[3] + x * y[3]


@routine
def block_product(a: np.ndarray, b: np.ndarray, i: int, j: int, count: int) -> tuple:
    """The block at (i, j) of ABᵀ, over the first `count` columns."""
    zero = a[i, 0] * 0
    p = q = r = s = (zero, zero, zero, zero)
    for k in range(count):
        column = b[j, k], b[j + 1, k], b[j + 2, k], b[j + 3, k]
        p, q = plus(p, a[i, k], column), plus(q, a[i + 1, k], column)
        r, s = plus(r, a[i + 2, k], column), plus(s, a[i + 3, k], column)
    return p, q, r, s


def viewer(width: int) -> Callable[..., Any]:
    """A function that views a contiguous array (..., width) as an array (...) of lanes."""

    @instruction
    def as_lanes(_: Any, array: Any) -> Any:
        view = types.Array(Lanes(array.dtype, width), array.ndim - 1, "C", aligned=False)

        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            source = context.make_array(array)(context, builder, values[0])
            target = context.make_array(view)(context, builder)
            shape, strides = (
                cgutils.unpack_tuple(builder, x)[:-1] for x in (source.shape, source.strides)
            )
            pointer = builder.bitcast(source.data, target.data.type)
            populate_array(target, pointer, shape, strides, strides[-1], source.meminfo)
            context.nrt.incref(builder, view, target._getvalue())
            return target._getvalue()

        return view(array), emit

    return as_lanes


as_lanes, as_panel = viewer(WIDTH), viewer(PANEL)
