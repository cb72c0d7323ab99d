"""Logarithms and powers of float64 lanes, accurate to about 1e-12 for rounding to float32."""

from math import factorial, log, sqrt

import numpy as np

from goant.engine.kernels.lanes import FLOAT64, INT64, Value, select_max, select_min

MANTISSA_BITS = 52
EXPONENT_BIAS = 1023
_SQRT_HALF_BITS = int(np.float64(sqrt(0.5)).view(np.int64))
# Adding this rounds to an integer, which ends up in the low bits. Most processors have no
# instruction that converts between int64 and float64 lanes.
_ROUNDING_BIAS = 1.5 * 2.0**MANTISSA_BITS
_ROUNDING_BIAS_BITS = int(np.float64(_ROUNDING_BIAS).view(np.int64))
_MAX_EXPONENT = 200


def compute_log(x: Value) -> Value:
    """Return the natural logarithm of a positive, finite `x`."""
    bits = x.view(INT64)
    exponent = (bits - _SQRT_HALF_BITS) >> MANTISSA_BITS
    mantissa = (bits - (exponent << MANTISSA_BITS)).view(FLOAT64)
    s = (mantissa - 1) / (mantissa + 1)
    series = s * _evaluate_polynomial(s * s, [2 / (2 * k + 1) for k in range(8)])
    return series + ((exponent + _ROUNDING_BIAS_BITS).view(FLOAT64) - _ROUNDING_BIAS) * log(2)


def compute_exp(x: Value) -> Value:
    """Return e ** `x`, saturating slightly outside the float32 range."""
    exponent = _clamp_exponent(x * (1 / log(2)))
    rounded = exponent + _ROUNDING_BIAS
    fraction = exponent - (rounded - _ROUNDING_BIAS)
    series = _evaluate_polynomial(fraction, [log(2) ** k / factorial(k) for k in range(11)])
    return series * compute_exp2(rounded.view(INT64) - _ROUNDING_BIAS_BITS)


def compute_exp2(exponent: Value) -> Value:
    return ((exponent + EXPONENT_BIAS) << MANTISSA_BITS).view(FLOAT64)


def scale_by_exp2(x: Value, exponent: Value) -> Value:
    """Return `x` * 2 ** `exponent` for `x` near 1, saturating outside the float32 range."""
    return x * compute_exp2(_clamp_exponent(exponent))


def _clamp_exponent(exponent: Value) -> Value:
    return select_min(select_max(exponent, -_MAX_EXPONENT), _MAX_EXPONENT)


def _evaluate_polynomial(x: Value, coefficients: list[float]) -> Value:
    """Use Estrin's scheme, which pairs adjacent terms to shorten the dependency chain."""
    terms: list[Value | float] = list(coefficients)
    while len(terms) > 2:
        pairs = [x * high + low for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = [*pairs, *terms[2 * len(pairs) :]]
        x = x * x
    return x * terms[1] + terms[0]
