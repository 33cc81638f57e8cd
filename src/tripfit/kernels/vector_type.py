"""Teaches Numba a fixed-width vector type and its operators. ``vector`` has the functions.

To LLVM a vector is an array of *runs*, each a generic vector of ``LANES`` (or fewer, if that is
all). One long generic vector would be simpler, but LLVM takes it apart lane by lane unless its
length is a power of two.
"""

import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils, errors
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

#: The float32 lanes in a cache line, and in the widest register of today's processors.
LANES = 16


class VectorType(types.Type):  # type: ignore[misc]
    """So many lanes of one scalar type. A vector of booleans is a mask."""

    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes, self.run = element, lanes, min(lanes, LANES)
        assert lanes % self.run == 0, "a vector is a whole number of runs"
        super().__init__(name=f"Vector({element} x {lanes})")

    def of(self, element: Any) -> VectorType:
        """The type with as many lanes of another element."""
        return VectorType(element, self.lanes)


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        run = ir.VectorType(element, kind.run)
        super().__init__(manager, kind, ir.ArrayType(run, kind.lanes // kind.run))


register_model(VectorType)(_VectorModel)


def common_type(*operands: Any) -> VectorType | None:
    """The one vector type among operands that are otherwise scalars."""
    vectors = {kind for kind in operands if not isinstance(kind, types.Number | types.Boolean)}
    only = vectors.pop() if len(vectors) == 1 else None
    return only if isinstance(only, VectorType) else None


def lane_numbers(numbers: range | list[int]) -> Any:
    """The constant that tells a shuffle which lanes to take."""
    return ir.Constant(ir.VectorType(ir.IntType(32), len(numbers)), list(numbers))


def runs_of(builder: Any, vector: Any) -> list[Any]:
    """Emit a vector's runs."""
    return list(cgutils.unpack_tuple(builder, vector))


def joined(builder: Any, runs: Iterable[Any]) -> Any:
    """Emit the vector that has these runs."""
    return cgutils.pack_array(builder, list(runs))


def splat(builder: Any, scalar: Any, kind: VectorType) -> list[Any]:
    """Emit the runs of a vector with ``scalar`` in every lane."""
    empty = ir.Constant(ir.VectorType(scalar.type, kind.run), ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return [builder.shuffle_vector(first, empty, lane_numbers([0] * kind.run))] * (
        kind.lanes // kind.run
    )


def as_runs(context: Any, builder: Any, kinds: Any, values: Any) -> list[list[Any]]:
    """Emit each operand's runs in their common type: a scalar is cast, then fills every lane."""
    common = common_type(*kinds)
    assert common is not None, "the operands were typed by common_type"
    return [
        runs_of(builder, value)
        if kind == common
        else splat(builder, context.cast(builder, value, kind, common.element), common)
        for kind, value in zip(kinds, values, strict=True)
    ]


def primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function for kernels from one that maps argument types to (signature, emitter)."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(definition))


def address_of(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Emit the address that a call's first two arguments, a place and an offset, name."""
    (place, offset), (start, steps) = signature.args[:2], values[:2]
    if isinstance(place, types.Array):
        if place.layout != "C":
            raise errors.TypingError("vectors need a C-contiguous array")
        start = context.make_array(place)(context, builder, start).data
    return builder.gep(start, [context.cast(builder, steps, offset, types.intp)])


def run_addresses(context: Any, builder: Any, signature: Any, values: Any, kind: Any) -> list[Any]:
    """Emit the address of each run of a vector of this kind at that address."""
    runs = context.get_value_type(kind)
    start = builder.bitcast(
        address_of(context, builder, signature, values), runs.element.as_pointer()
    )
    return [builder.gep(start, [ir.IntType(32)(run)]) for run in range(runs.count)]


def _define(
    functions: list[Any], on_floats: str | None, on_integers: str | None, symbol: str = ""
) -> None:
    """Define a binary operator by its LLVM instructions. Comparisons also give their symbol."""

    def instruction(kind: VectorType) -> str | None:
        return on_floats if isinstance(kind.element, types.Float) else on_integers

    def typer(_context: Any) -> Callable[[Any, Any], VectorType | None]:
        def result(left: Any, right: Any) -> VectorType | None:
            kind = common_type(left, right)
            if kind is None or instruction(kind) is None:
                return None
            return kind.of(types.boolean) if symbol else kind

        return result

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = next(kind for kind in signature.args if isinstance(kind, VectorType))
        build = getattr(builder, str(instruction(kind)))
        operands = as_runs(context, builder, signature.args, values)
        return joined(
            builder, map(partial(build, symbol) if symbol else build, *operands, strict=True)
        )

    for function in functions:
        type_callable(function)(typer)
        lower_builtin(function, VectorType, VectorType)(emit)
        for scalar in (types.Number, types.Boolean):
            lower_builtin(function, VectorType, scalar)(emit)
            lower_builtin(function, scalar, VectorType)(emit)


_define([operator.add, operator.iadd], "fadd", "add")
_define([operator.sub, operator.isub], "fsub", "sub")
_define([operator.mul, operator.imul], "fmul", "mul")
_define([operator.truediv, operator.itruediv], "fdiv", None)
_define([operator.and_, operator.iand], None, "and_")
_define([operator.or_, operator.ior], None, "or_")
_define([operator.xor, operator.ixor], None, "xor")
_define([operator.lshift], None, "shl")
_define([operator.rshift], None, "lshr")  # Zeros come in from the left, whatever the sign.
_define([operator.lt], "fcmp_ordered", "icmp_signed", "<")
_define([operator.le], "fcmp_ordered", "icmp_signed", "<=")
_define([operator.gt], "fcmp_ordered", "icmp_signed", ">")
_define([operator.ge], "fcmp_ordered", "icmp_signed", ">=")
_define([operator.eq], "fcmp_ordered", "icmp_signed", "==")
_define([operator.ne], "fcmp_unordered", "icmp_signed", "!=")
