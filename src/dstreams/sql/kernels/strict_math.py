"""The exponential and the logarithm to the last bit of Java's StrictMath, over NumPy arrays.

StrictMath is specified by its algorithms, which reduce the argument and apply a polynomial.
"""

import math
from typing import Any

import numpy as np

# A NumPy array of doubles.
Doubles = Any

_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_LOG10_2_HIGH, _LOG10_2_LOW = 3.01029995663611771306e-01, 3.69423907715893078616e-13
_EXP = [
    1.66666666666666019037e-01,
    -2.77777777770155933842e-03,
    6.61375632143793436117e-05,
    -1.65339022054652515390e-06,
    4.13813679705723846039e-08,
]
_LOG = [
    6.666666666666735130e-01,
    3.999999999940941908e-01,
    2.857142874366239149e-01,
    2.222219843214978396e-01,
    1.818357216161805012e-01,
    1.531383769920937332e-01,
    1.479819860511658591e-01,
]


def _series(x: Doubles, coefficients: list[float]) -> Doubles:
    return x * np.polyval(coefficients[::-1], x)


def exp(x: Doubles) -> Doubles:
    twos = np.trunc(x * 1.44269504088896338700 + np.copysign(0.5, x))
    high, low = x - twos * _LN2_HIGH, twos * _LN2_LOW
    rest = high - low
    c = rest - _series(rest * rest, _EXP)
    result = np.ldexp(1 - ((low - rest * c / (2 - c)) - high), twos.astype(np.int32))
    return np.where((abs(x) < 750) & (abs(x) >= 2.0**-28), result, np.exp(x))


def expm1(x: Doubles) -> Doubles:
    """The C library has the same algorithm, and NumPy may not."""
    return np.where(x < 709, [math.expm1(one) for one in np.minimum(x, 709)], np.expm1(x))


def cosh(x: Doubles) -> Doubles:
    size = abs(x)
    grown = exp(size)
    return np.where((size > 0.35) & (size < 709), 0.5 * grown + 0.5 / grown, np.cosh(x))


def log(x: Doubles) -> Doubles:
    mantissa, power = np.frexp(x)
    top = mantissa.view(np.int64) >> 32 & 0xFFFFF
    is_low = top < 0x6A09C
    f, k = np.where(is_low, mantissa * 2, mantissa) - 1, power - is_low
    s, half_square = f / (2 + f), 0.5 * f * f
    square = s * s
    odd = square * np.polyval(_LOG[::-2], square * square)
    tail = odd + _series(square * square, _LOG[1::2])
    far = half_square - (s * (half_square + tail) + k * _LN2_LOW)
    near = s * (f - tail) - k * _LN2_LOW
    result = k * _LN2_HIGH - (np.where((top >= 0x6147A) & (top <= 0x6B851), far, near) - f)
    return np.where(np.isfinite(x), result, x)


def log2(x: Doubles) -> Doubles:
    return log(x) / math.log(2)


def log10(x: Doubles) -> Doubles:
    power = np.frexp(x)[1] - 1
    power += power < 0
    small = power * _LOG10_2_LOW + 4.34294481903251816668e-01 * log(np.ldexp(x, -power))
    return small + power * _LOG10_2_HIGH
