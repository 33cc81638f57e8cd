"""Explicit vectors for Numba kernels.

A vector is a fixed number of lanes of one array's element type. Arithmetic, bitwise and comparison
operators work lane by lane, and a scalar operand is cast to the lanes' type. The code is generic
LLVM, which splits a wide vector over whatever registers the machine has, and no operation is
reordered, so a kernel's result does not depend on the register width.

A *place* is a C-contiguous array of any shape, or a ``pointer``. Offsets count elements from its
start. **Nothing here checks bounds**: validate shapes and indices before calling the kernel.

A *width* is a constant number of lanes (a literal or a plain global name), or from ``width_of``.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, errors
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from tripfit.kernels.vector_type import VectorType, as_vectors, common_type, lane_numbers, splat

#: The float32 lanes in a cache line, and in the widest register of today's processors.
LANES = 16

Vector: TypeAlias = Any
Pointer: TypeAlias = Any
Width: TypeAlias = tuple[int, ...]

_INT32 = ir.IntType(32)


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


def _primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function for kernels from one that maps argument types to (signature, emitter)."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(definition))


def _lanes(width: Any) -> int:
    if isinstance(width, types.IntegerLiteral):
        return int(width.literal_value)
    if isinstance(width, types.BaseTuple):
        return len(width) * LANES
    raise errors.TypingError("a width must be a constant, or come from width_of")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit the address that a call's first two arguments, a place and an offset, name."""
    (place, offset), (start, steps) = signature.args[:2], values[:2]
    if isinstance(place, types.Array):
        if place.layout != "C":
            raise errors.TypingError("vectors need a C-contiguous array")
        start = context.make_array(place)(context, builder, start).data
    return builder.gep(start, [context.cast(builder, steps, offset, types.intp)])


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """Emit a call of the LLVM intrinsic that is overloaded on the vector type ``result``."""
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    name = f"llvm.{name}.v{result.count}{result.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


@_primitive
def pointer(_typing: Any, place: Any, offset: Any) -> Any:
    """``pointer(place, offset)``: indexed like an array, with no wrapping or reference counting.

    It does not keep its array alive. Take it from an argument, or afresh on each turn of a loop.
    """
    return types.CPointer(place.dtype)(place, offset), _address


@_primitive
def load(_typing: Any, place: Any, offset: Any, width: Any) -> Any:
    """``load(place, offset, width)``: the vector that starts there."""
    kind = VectorType(place.dtype, _lanes(width))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        vector_address = builder.bitcast(address, context.get_value_type(kind).as_pointer())
        return builder.load(vector_address, align=place.dtype.bitwidth // 8)

    return kind(place, offset, width), emit


@_primitive
def store(_typing: Any, place: Any, offset: Any, vector: Any) -> Any:
    """``store(place, offset, vector)``: write every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        vector_address = builder.bitcast(address, values[2].type.as_pointer())
        builder.store(values[2], vector_address, align=place.dtype.bitwidth // 8)

    return (types.void(place, offset, vector), emit) if vector.element == place.dtype else None


@_primitive
def gather(_typing: Any, place: Any, offset: Any, indices: Any) -> Any:
    """``gather(place, offset, indices)``: ``place[offset + index]`` for each lane's index."""
    kind = indices.of(place.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _address(context, builder, signature, values)
        result = ir.Constant(context.get_value_type(kind), ir.Undefined)
        for lane in map(_INT32, range(kind.lanes)):
            address = builder.gep(start, [builder.extract_element(values[2], lane)])
            result = builder.insert_element(result, builder.load(address), lane)
        return result

    return kind(place, offset, indices), emit


@_primitive
def prefetch(_typing: Any, place: Any, offset: Any, width: Any) -> Any:
    """``prefetch(place, offset, width)``: start fetching a vector. Any address is safe."""
    size = _lanes(width) * place.dtype.bitwidth // 8

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [start.type, _INT32, _INT32, _INT32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for byte in range(0, size, 64):
            # For reading, into every level of the data cache.
            builder.call(fetch, [builder.gep(start, [_INT32(byte)]), *map(_INT32, (0, 3, 1))])

    return types.void(place, offset, width), emit


@_primitive
def broadcast(_typing: Any, scalar: Any, width: Any) -> Any:
    """``broadcast(scalar, width)``: the scalar in every lane, in its own type."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return splat(builder, values[0], _lanes(width))

    return VectorType(types.unliteral(scalar), _lanes(width))(scalar, width), emit


@_primitive
def fma(_typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """``left * right + addend``, rounded once where the machine can."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = as_vectors(context, builder, signature.args, values)
        return _call(builder, "fmuladd", operands[0].type, *operands)

    kind = common_type(left, right, addend)
    return kind and (kind(left, right, addend), emit)


@_primitive
def select(_typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """``select(mask, chosen, otherwise)``, lane by lane. One of the two may be a scalar."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = as_vectors(context, builder, signature.args[1:], values[1:])
        return builder.select(values[0], *operands)

    kind = common_type(chosen, otherwise)
    return kind and (kind(mask, chosen, otherwise), emit)


@_primitive
def total(_typing: Any, vector: Any) -> Any:
    """The sum of the lanes, in a fixed order: runs of ``LANES`` first, then halves."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        sums, lanes = values[0], vector.lanes
        while lanes > 1:
            step = LANES if lanes > LANES else lanes // 2
            runs = (lane_numbers(range(at, at + step)) for at in range(0, lanes, step))
            sums, *others = [builder.shuffle_vector(sums, sums, run) for run in runs]
            for other in others:
                sums = builder.fadd(sums, other)
            lanes = step
        return builder.extract_element(sums, _INT32(0))

    return vector.element(vector), emit


@_primitive
def lane_bits(_typing: Any, mask: Any) -> Any:
    """A mask of up to 64 lanes as an int64, with lane 0 in the lowest bit."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@_primitive
def lowest_bit(_typing: Any, bits: Any) -> Any:
    """The number of zeros below the lowest set bit, of an integer or of each lane."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        if isinstance(bits, VectorType):
            return _call(builder, "cttz", values[0].type, values[0], cgutils.false_bit)
        return builder.cttz(values[0], cgutils.false_bit)

    return bits(bits), emit


def _conversion(instruction: str, element: Any) -> Callable[..., Any]:
    def convert(_typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result = context.get_value_type(signature.return_type)
            return getattr(builder, instruction)(values[0], result)

        return vector.of(element)(vector), emit

    return _primitive(convert)


#: Between float32 and int32 lanes, by value. ``to_int`` truncates, and needs a value that fits.
to_int = _conversion("fptosi", types.int32)
to_float = _conversion("sitofp", types.float32)
#: The same bits, read as the other type.
as_int = _conversion("bitcast", types.int32)
as_float = _conversion("bitcast", types.float32)
