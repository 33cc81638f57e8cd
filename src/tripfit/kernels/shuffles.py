"""Moving numbers between the lanes of vectors, which beats fetching them one at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from tripfit.kernels.vector import LANES, gather
from tripfit.kernels.vector_type import address_of, joined, lane_numbers, primitive, runs_of

#: The float64 values in a table of ``look_up``.
TABLE = 32
_DOUBLES, _INDICES = ir.VectorType(ir.DoubleType(), 8), ir.VectorType(ir.IntType(64), 8)


@primitive
def transpose(_typing: Any, source: Any, stride: Any, target: Any, target_stride: Any) -> Any:
    """``transpose(source, stride, target, target_stride)``: a square of ``LANES`` rows.

    Both are pointers, and a stride is the number of elements from one row to the next.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def rows_at(side: int) -> list[Any]:
            start, step = values[side : side + 2]
            step = context.cast(builder, step, signature.args[side + 1], types.intp)
            starts = (builder.gep(start, [builder.mul(step, step.type(n))]) for n in range(LANES))
            return [builder.bitcast(at, run.as_pointer()) for at in starts]

        run = ir.VectorType(context.get_value_type(source.dtype), LANES)
        align, half = source.dtype.bitwidth // 8, LANES // 2
        rows = [builder.load(at, align=align) for at in rows_at(0)]
        zips = [[n // 2 + n % 2 * LANES + first for n in range(LANES)] for first in (0, half)]
        # A perfect shuffle turns the bits of an element's index by one. Half way round, those of
        # its row and of its column have changed places.
        for _ in range(LANES.bit_length() - 1):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(*two, lane_numbers(z)) for two in pairs for z in zips]
        for row, at in zip(rows, rows_at(2), strict=True):
            builder.store(row, at, align=align)

    return (types.void(source, stride, target, target_stride), emit) if source == target else None


@primitive
def look_up(_typing: Any, place: Any, offset: Any, indices: Any) -> Any:
    """``gather`` from the ``TABLE`` float64 values at an offset. Only an index's low bits count.

    With AVX-512 the whole table fits in four registers. LLVM has no generic form of that look-up.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if "+avx512f" not in context.codegen().magic_tuple()[2].split(","):
            return context.compile_internal(builder, _one_by_one, signature, values)
        start = address_of(context, builder, signature, values)
        start = builder.bitcast(start, _DOUBLES.as_pointer())
        table = [builder.load(builder.gep(start, [ir.IntType(32)(n)]), align=8) for n in range(4)]

        def in_run(run: Any) -> Any:
            halves = (lane_numbers(range(first, first + 8)) for first in (0, 8))
            found = [_permute(builder, table, builder.shuffle_vector(run, run, h)) for h in halves]
            return builder.shuffle_vector(*found, lane_numbers(range(LANES)))

        return joined(builder, map(in_run, runs_of(builder, values[2])))

    fits = place.dtype == types.float64 and indices.run == LANES
    return (indices.of(place.dtype)(place, offset, indices), emit) if fits else None


def _one_by_one(place: Any, offset: int, indices: Any) -> Any:
    return gather(place, offset, indices & TABLE - 1)


def _permute(builder: Any, table: list[Any], indices: Any) -> Any:
    """Emit eight look-ups: one instruction for each half of the table, and a choice of half."""
    kind = ir.FunctionType(_DOUBLES, [_DOUBLES, _INDICES, _DOUBLES])
    pick = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpermi2var.pd.512")
    indices = builder.zext(indices, _INDICES)
    low, high = (builder.call(pick, [table[n], indices, table[n + 1]]) for n in (0, 2))
    upper = builder.and_(indices, _INDICES([TABLE // 2] * 8))
    return builder.select(builder.icmp_unsigned("!=", upper, _INDICES(None)), high, low)
