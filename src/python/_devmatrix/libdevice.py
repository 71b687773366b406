"""Computes the functions of CUDA's libdevice for Triton's interpreter. Those on floats work in `f64`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

Function = Callable[..., Any]


def of_torch(function: Function) -> Function:
    return lambda x: function(torch.from_numpy(x)).numpy()


def round_half_away(x: Any) -> Any:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def count_bits(x: Any) -> Any:
    return np.unpackbits(np.ascontiguousarray(x)[..., None].view(np.uint8), axis=-1).sum(-1)


def count_leading_zeros(x: Any) -> Any:
    for shift in (1, 2, 4, 8, 16, 32):
        x = x | x >> shift
    return count_bits(~x)


AS_IN_NUMPY = """ceil floor trunc rint sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh hypot fmod
    copysign signbit isnan isinf fabs"""
ON_FLOATS: dict[str, Function] = {
    **{name: getattr(np, name) for name in AS_IN_NUMPY.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: of_torch(getattr(torch.special, name)) for name in ("erf", "erfc", "erfcx", "erfinv")},
    "lgamma": of_torch(torch.lgamma),
    "normcdf": of_torch(lambda x: torch.erfc(-x * 0.5**0.5) / 2),
    "normcdfinv": of_torch(torch.special.ndtri),
    "cyl_bessel_i0": of_torch(torch.special.i0),
    "cyl_bessel_i1": of_torch(torch.special.i1),
    "pow": np.power,
    "powi": np.power,
    "exp10": lambda x: 10**x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "fma": lambda x, y, z: x * y + z,
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "ldexp": lambda x, n: np.ldexp(x, n.astype(np.int32)),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "round": round_half_away,
    "llround": round_half_away,
    "nearbyint": np.rint,
    "llrint": np.rint,
    "finite": np.isfinite,
    "isfinite": np.isfinite,
    "fdivide": np.divide,
}
# Each has a symbol for `f32` and for `f64`, such as `fadd_rn` and `dadd_rn`.
ROUNDED_TO_NEAREST: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": ON_FLOATS["rsqrt"],
}
ON_FLOATS |= {f"{size}{name}_rn": function for name, function in ROUNDED_TO_NEAREST.items() for size in "fd"}
ON_FLOATS |= {"fmaf_rn": ON_FLOATS["fma"], "fma_rn": ON_FLOATS["fma"]}
ON_BITS: dict[str, Function] = {
    "abs": np.abs,
    "llabs": np.abs,
    "popc": count_bits,
    "popcll": count_bits,
    "clz": count_leading_zeros,
    "clzll": count_leading_zeros,
    "nextafter": np.nextafter,
    "nextafterf": np.nextafter,
    "float_as_int": lambda x: x.view(np.int32),
    "float_as_uint": lambda x: x.view(np.uint32),
    "int_as_float": lambda x: x.view(np.float32),
    "uint_as_float": lambda x: x.view(np.float32),
}


def find(symbol: str) -> Function | None:
    """A symbol such as `__nv_fast_expf` may have a letter for its type at its end."""
    name = symbol.removeprefix("__nv_").removeprefix("fast_")
    if name in ON_BITS:
        return ON_BITS[name]
    function = ON_FLOATS.get(name) or (ON_FLOATS.get(name[:-1]) if name.endswith(("f", "d")) else None)
    if function is None:
        return None
    return lambda *args: function(*(arg.astype(np.float64) for arg in args))
