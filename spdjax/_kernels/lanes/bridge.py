"""Numba kernels as targets of XLA's foreign function interface, on XLA's own threads.

A kernel is `kernel(buffers, sizes, part)`. The buffers are its inputs, then its outputs, and it is
called once for each part below `sizes[0]`. The offsets below count the 64-bit words of the
structures in `xla/ffi/api/c_api.h`, which jaxlib ships.

XLA asks each new target which version of the interface it speaks, and refuses one that it no longer
supports. In that same call the target checks XLA's version and the sizes of its structures, and
names an impossible version if they are not the ones that it knows.
"""

import ctypes
import functools
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numba
import numpy as np
from llvmlite import binding, ir
from numba import types

from spdjax._kernels.lanes.vectors import instruction, routine
from spdjax._kernels.switch import cached

_VERSION = 0, 3
_ASKS_FOR_METADATA = 1  # XLA_FFI_Extension_Metadata
_EXTENSION, _API, _CONTEXT, _INPUTS, _OUTPUTS = 1, 2, 3, 7, 12  # of XLA_FFI_CallFrame
_API_VERSION, _DESTROY_ERROR, _SCHEDULE, _COUNT_THREADS = 4, 8, 17, 18  # of XLA_FFI_Api
_FRAME_BYTES, _API_BYTES = 168, 192  # later minor versions may add to these two structures
_LIST_BYTES = 40  # of XLA_FFI_Args and XLA_FFI_Rets, which lie inside the frame
_DATA = 3  # of XLA_FFI_Buffer
_KERNEL, _PARTS, _TAKEN, _DONE, _HOLDERS, _THREADS, _REQUEST = range(7)  # of the threads' job
_BUFFERS = _REQUEST + 5

_WORD = types.int64
_malloc: Any = types.ExternalFunction("malloc", _WORD(_WORD))
_free: Any = types.ExternalFunction("free", types.void(_WORD))
_alive: list[Any] = []  # the machine code that XLA points to


@functools.cache
def register(kernel: Callable[..., None], dtype: str) -> str:
    """Compile `kernel` for buffers of `dtype`, and return its name as a target."""
    buffers = types.CPointer(types.CPointer(getattr(types, dtype)))
    signature = types.void(buffers, types.CPointer(_WORD), _WORD)
    body = cached(partial(numba.cfunc, signature, error_model="numpy"), kernel, dtype)
    handle, assist = _entry_points()
    stub = binding.parse_assembly(f"""
        define i64 @handler(i64 %frame) {{
            %handle = inttoptr i64 {handle.address} to i64 (i64, i64, i64)*
            %error = call i64 %handle(i64 %frame, i64 {body.address}, i64 {assist.address})
            ret i64 %error
        }}""")
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine()
    engine = binding.create_mcjit_compiler(stub, machine)
    _alive.append((body, engine))
    name = f"spdjax_{kernel.__name__}_{kernel.__module__.rpartition('.')[2]}_{dtype}"
    address = ctypes.c_void_p(engine.get_function_address("handler"))
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(address), platform="cpu")
    return name


@functools.cache
def _entry_points() -> tuple[Any, Any]:
    handle = cached(partial(numba.cfunc, _WORD(_WORD, _WORD, _WORD)), _handle)
    return handle, cached(partial(numba.cfunc, types.void(_WORD)), _assist)


def _handle(address: int, kernel: int, assist: int) -> int:
    """Offer the parts to idle threads, and take them here too, so a busy pool holds nothing up."""
    frame = _at(address, np.int64)
    if frame[_EXTENSION] and _at(frame[_EXTENSION], np.int32)[2] == _ASKS_FOR_METADATA:
        metadata = _at(_at(frame[_EXTENSION], np.int64)[3], np.int32)
        metadata[6], metadata[7], metadata[8] = _VERSION[0] if _known(frame) else -1, _VERSION[1], 0
        return 0
    shared = _malloc(8 * (_BUFFERS + frame[_INPUTS] + frame[_OUTPUTS]))
    job = _at(shared, np.int64)
    for side, first in (_INPUTS, _BUFFERS), (_OUTPUTS, _BUFFERS + frame[_INPUTS]):
        for i in range(frame[side]):  # a count, then the kinds, then the buffers
            job[first + i] = _at(_at(frame[side + 2], np.int64)[i], np.int64)[_DATA]
    parts = _at(job[_BUFFERS], np.int64)[0]
    job[_KERNEL], job[_PARTS], job[_TAKEN], job[_DONE], job[_HOLDERS] = kernel, parts, 0, 0, 1

    api, request = _at(frame[_API], np.int64), _at(shared + 8 * _REQUEST, np.int64)
    request[0], request[1], request[2] = 32, 0, frame[_CONTEXT]  # its size, and no extension
    request[3], job[_THREADS] = shared + 8 * _THREADS, 1
    if not _granted(api, _COUNT_THREADS, shared):  # XLA may run a program without a thread pool
        job[_THREADS] = 1
    request[0], request[3], request[4] = 40, assist, shared
    for _ in range(min(parts, job[_THREADS]) - 1):
        _add(shared + 8 * _HOLDERS, 1)
        if not _granted(api, _SCHEDULE, shared):
            _release(shared)
            break
    _work(shared)
    while _add(shared + 8 * _DONE, 0) < parts:  # only for parts that are under way
        pass
    _release(shared)
    return 0


def _assist(shared: int) -> None:
    _work(shared)
    _release(shared)


@routine
def _known(frame: Any) -> bool:
    """Whether the offsets describe XLA's structures, each of which starts with its size."""
    if frame[0] < _FRAME_BYTES or not frame[_API]:
        return False
    if frame[_INPUTS - 2] != _LIST_BYTES or frame[_OUTPUTS - 2] != _LIST_BYTES:
        return False
    api, version = _at(frame[_API], np.int64), _at(frame[_API] + 8 * _API_VERSION, np.int32)
    return api[0] >= _API_BYTES and version[0] == _VERSION[0] and version[1] >= _VERSION[1]


@routine
def _granted(api: Any, function: int, shared: int) -> bool:
    """Pass the job's request to one of XLA's functions, and dispose of any error it returns."""
    error = _call(api[function], (shared + 8 * _REQUEST,))
    if error:
        request = _at(shared + 8 * _REQUEST, np.int64)
        context = request[2]
        request[0], request[2] = 24, error
        _call(api[_DESTROY_ERROR], (shared + 8 * _REQUEST,))
        request[2] = context
    return error == 0


@routine
def _work(shared: int) -> None:
    job = _at(shared, np.int64)
    part = _add(shared + 8 * _TAKEN, 1)
    while part < job[_PARTS]:
        _call(job[_KERNEL], (shared + 8 * (_BUFFERS + 1), job[_BUFFERS], part))
        _add(shared + 8 * _DONE, 1)
        part = _add(shared + 8 * _TAKEN, 1)


@routine
def _release(shared: int) -> None:
    """A thread may start after the call has returned, so the last one frees the job."""
    if _add(shared + 8 * _HOLDERS, -1) == 1:
        _free(shared)


@instruction
def _at(_: Any, address: Any, kind: Any) -> Any:
    """A pointer to values of this kind."""
    pointer = types.CPointer(kind.instance_type)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return pointer(_WORD, kind), emit


@instruction
def _add(_: Any, address: Any, amount: Any) -> Any:
    """Add to a word atomically, and return what it held."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        pointer = builder.inttoptr(values[0], values[1].type.as_pointer())
        return builder.atomic_rmw("add", pointer, values[1], "acq_rel")

    return _WORD(_WORD, _WORD), emit


@instruction
def _call(_: Any, address: Any, words: Any) -> Any:
    """Call a C function of these words. If it returns nothing, the result means nothing."""
    words = types.UniTuple(_WORD, len(words))

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        arguments = [builder.extract_value(values[1], i) for i in range(len(words))]
        kind = ir.FunctionType(values[0].type, [word.type for word in arguments])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)

    return _WORD(_WORD, words), emit
