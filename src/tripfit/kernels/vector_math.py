"""The exponential of a float32 vector, good to a few units in the last place."""

import math

from tripfit.kernels.jit import subroutine
from tripfit.kernels.vector import Vector, as_float, as_int, fma, select

_LN2 = math.log(2)
#: ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = _LN2 - _LN2_HIGH
#: Adding this rounds a float32 to a whole number, which is left in the lowest bits.
_ROUNDER = 1.5 * 2**23


@subroutine
def exp(x: Vector) -> Vector:
    """eˣ, with x held within ±87 so that the result is a normal number."""
    x = select(x > 87.0, 87.0, select(x < -87.0, -87.0, x))
    rounded = fma(x, 1 / _LN2, _ROUNDER)
    twos = rounded - _ROUNDER
    rest = fma(twos, -_LN2_LOW, fma(twos, -_LN2_HIGH, x))  # x = twos·ln 2 + rest
    series = fma(fma(fma(rest, 1 / 720, 1 / 120), rest, 1 / 24), rest, 1 / 6)
    series = fma(fma(fma(series, rest, 0.5), rest, 1.0), rest, 1.0)
    return series * as_float((as_int(rounded) + 127) << 23)
