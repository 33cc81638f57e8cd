"""The two ways in which tripfit compiles a function."""

from collections.abc import Callable
from typing import Any, cast

import numba


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls: cached on disk, and run without the GIL."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def subroutine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call.

    It gets no Python wrapper, which is most of a small function's compile time.
    """
    compile_inner = numba.extending.register_jitable(forceinline=True, error_model="numpy")
    return cast(Function, compile_inner(function))
