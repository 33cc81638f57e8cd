"""Explicit vectors for Numba kernels.

A vector is a fixed number of lanes of one array's element type. Arithmetic, bitwise and comparison
operators work lane by lane, and a scalar operand is cast to the lanes' type. The code is generic
LLVM, which spreads a vector over whatever registers the machine has, and no operation is
reordered, so a kernel's result does not depend on the register width.

A *place* is a C-contiguous array of any shape, or a ``pointer``. Offsets count elements from its
start. **Nothing here checks bounds**: validate shapes and indices before calling the kernel.

A *width* is a constant number of lanes (a literal or a plain global name), or from ``width_of``.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, errors
from numpy.typing import DTypeLike, NDArray

from tripfit.kernels.vector_type import LANES as LANES
from tripfit.kernels.vector_type import (
    VectorType,
    address_of,
    as_runs,
    common_type,
    joined,
    lane_numbers,
    primitive,
    run_addresses,
    runs_of,
    splat,
)

type Vector = Any
type Pointer = Any
type Width = tuple[int, ...]

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def padded(count: int, lanes: int = LANES) -> int:
    """``count`` rounded up to whole vectors, of which there is at least one."""
    return max(1, -(-count // lanes)) * lanes


def width_of(columns: int) -> Width:
    """A kernel argument whose *type* says how many lanes hold a padded row of ``columns``.

    The kernel is then compiled for that width, and can keep whole rows in registers.
    """
    return (0,) * (padded(columns) // LANES)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def padded_rows(rows: NDArray[Any]) -> NDArray[np.float32]:
    """An aligned float32 copy of a matrix, with zeros after each row up to whole vectors."""
    copy = aligned_zeros((len(rows), padded(rows.shape[1])))
    copy[:, : rows.shape[1]] = rows
    return copy


def _lanes(width: Any) -> int:
    if isinstance(width, types.IntegerLiteral):
        return int(width.literal_value)
    if isinstance(width, types.BaseTuple):
        return len(width) * LANES
    raise errors.TypingError("a width must be a constant, or come from width_of")


def _call(builder: Any, name: str, *operands: Any) -> Any:
    """Emit a call of an LLVM intrinsic whose result is a run like its first operand."""
    result = operands[0].type
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    name = f"llvm.{name}.v{result.count}{result.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


@primitive
def pointer(_typing: Any, place: Any, offset: Any) -> Any:
    """``pointer(place, offset)``: indexed like an array, with no wrapping or reference counting.

    It does not keep its array alive. Take it from an argument, or afresh on each turn of a loop.
    """
    return types.CPointer(place.dtype)(place, offset), address_of


@primitive
def borrowed(_typing: Any, value: Any) -> Any:
    """An array, or any tuple that holds arrays, whose slices and loops count no references.

    Counting is atomic, and can take a third of the time on short rows. The result keeps nothing
    alive: borrow only a function's own arguments, and return no part of them.
    """

    def disown(context: Any, builder: Any, kind: Any, part: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, part)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        if isinstance(kind, types.BaseTuple):
            parts = zip(kind, cgutils.unpack_tuple(builder, part), strict=True)
            return context.make_tuple(
                builder, kind, [disown(context, builder, *it) for it in parts]
            )
        return part

    return value(value), lambda context, builder, _, given: disown(context, builder, value, *given)


@primitive
def load(_typing: Any, place: Any, offset: Any, width: Any) -> Any:
    """``load(place, offset, width)``: the vector that starts there."""
    kind = VectorType(place.dtype, _lanes(width))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = run_addresses(context, builder, signature, values, kind)
        return joined(
            builder, map(partial(builder.load, align=place.dtype.bitwidth // 8), addresses)
        )

    return kind(place, offset, width), emit


@primitive
def store(_typing: Any, place: Any, offset: Any, vector: Any) -> Any:
    """``store(place, offset, vector)``: write every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        addresses = run_addresses(context, builder, signature, values, vector)
        for run, address in zip(runs_of(builder, values[2]), addresses, strict=True):
            builder.store(run, address, align=place.dtype.bitwidth // 8)

    return (types.void(place, offset, vector), emit) if vector.element == place.dtype else None


@primitive
def gather(_typing: Any, place: Any, offset: Any, indices: Any) -> Any:
    """``gather(place, offset, indices)``: ``place[offset + index]`` for each lane's index."""
    kind = indices.of(place.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = address_of(context, builder, signature, values)

        def look_up(run: Any) -> Any:
            found = ir.Constant(context.get_value_type(kind).element, ir.Undefined)
            for lane in map(_INT32, range(kind.run)):
                address = builder.gep(start, [builder.extract_element(run, lane)])
                found = builder.insert_element(found, builder.load(address), lane)
            return found

        return joined(builder, map(look_up, runs_of(builder, values[2])))

    return kind(place, offset, indices), emit


@primitive
def prefetch(_typing: Any, place: Any, offset: Any, width: Any) -> Any:
    """``prefetch(place, offset, width)``: start fetching a vector. Any address is safe."""
    size = _lanes(width) * place.dtype.bitwidth // 8

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = builder.bitcast(address_of(context, builder, signature, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [start.type, _INT32, _INT32, _INT32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for byte in range(0, size, 64):
            # For reading, into every level of the data cache.
            builder.call(fetch, [builder.gep(start, [_INT32(byte)]), *map(_INT32, (0, 3, 1))])

    return types.void(place, offset, width), emit


@primitive
def broadcast(_typing: Any, scalar: Any, width: Any) -> Any:
    """``broadcast(scalar, width)``: the scalar in every lane, in its own type."""
    kind = VectorType(types.unliteral(scalar), _lanes(width))

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return joined(builder, splat(builder, values[0], kind))

    return kind(scalar, width), emit


@primitive
def fma(_typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """``left * right + addend``, rounded once where the machine can."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = as_runs(context, builder, signature.args, values)
        return joined(builder, map(partial(_call, builder, "fmuladd"), *operands, strict=True))

    kind = common_type(left, right, addend)
    return kind and (kind(left, right, addend), emit)


@primitive
def select(_typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """``select(mask, chosen, otherwise)``, lane by lane. One of the two may be a scalar."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = as_runs(context, builder, signature.args[1:], values[1:])
        return joined(
            builder, map(builder.select, runs_of(builder, values[0]), *operands, strict=True)
        )

    kind = common_type(chosen, otherwise)
    return kind and (kind(mask, chosen, otherwise), emit)


@primitive
def folded(_typing: Any, vector: Any) -> Any:
    """The sum of a vector's runs of ``LANES``: the cheap part of its total."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return joined(builder, [reduce(builder.fadd, runs_of(builder, values[0]))])

    return VectorType(vector.element, LANES)(vector), emit


@primitive
def total(_typing: Any, vector: Any) -> Any:
    """The sum of the lanes, in a fixed order: runs of ``LANES`` first, then halves."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        sums = reduce(builder.fadd, runs_of(builder, values[0]))
        while half := sums.type.count // 2:
            halves = (lane_numbers(range(first, first + half)) for first in (0, half))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, lanes) for lanes in halves))
        return builder.extract_element(sums, _INT32(0))

    return vector.element(vector), emit


@primitive
def pair_sums(_typing: Any, vector: Any) -> Any:
    """From an even number of runs, half as many, in which each lane sums two neighbours."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        sides = [lane_numbers(range(first, 2 * LANES, 2)) for first in (0, 1)]
        runs, sums = runs_of(builder, values[0]), []
        for pair in zip(runs[::2], runs[1::2], strict=True):
            sums.append(builder.fadd(*(builder.shuffle_vector(*pair, side) for side in sides)))
        return joined(builder, sums)

    return VectorType(vector.element, vector.lanes // 2)(vector), emit


@primitive
def lane_bits(_typing: Any, mask: Any) -> Any:
    """A mask of up to 64 lanes as an int64, with lane 0 in the lowest bit."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        bits = _INT64(0)
        for run in reversed(runs_of(builder, values[0])):
            low = builder.zext(builder.bitcast(run, ir.IntType(mask.run)), _INT64)
            bits = builder.or_(builder.shl(bits, _INT64(mask.run)), low)
        return bits

    return types.int64(mask), emit


@primitive
def lowest_bit(_typing: Any, bits: Any) -> Any:
    """The number of zeros below the lowest set bit, of an integer or of each lane."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        if isinstance(bits, VectorType):
            runs = runs_of(builder, values[0])
            return joined(builder, (_call(builder, "cttz", run, cgutils.false_bit) for run in runs))
        return builder.cttz(values[0], cgutils.false_bit)

    return bits(bits), emit


@primitive
def set_bits(_typing: Any, bits: Any) -> Any:
    """The number of bits that are set in an integer."""
    return bits(bits), lambda _context, builder, _signature, values: builder.ctpop(values[0])


def _conversion(instruction: str, element: Any) -> Callable[..., Any]:
    def convert(_typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result, cast_run = (
                context.get_value_type(signature.return_type),
                getattr(builder, instruction),
            )
            return joined(
                builder, (cast_run(run, result.element) for run in runs_of(builder, values[0]))
            )

        return vector.of(element)(vector), emit

    return primitive(convert)


#: Float32 lanes truncated to int32, in which they must fit.
to_int = _conversion("fptosi", types.int32)
#: Float32 lanes as float64.
to_double = _conversion("fpext", types.float64)
#: The same bits, read as the other type.
as_int = _conversion("bitcast", types.int32)
as_float = _conversion("bitcast", types.float32)
