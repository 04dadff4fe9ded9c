"""Recurrences written in Python, one step at a time. See docs/recurrences.md."""

from ._across import amax, amin, extent, index, logsumexp, mean, normalize, rename, rms_norm, softmax, sum, take
from ._kernel import Kernel, StepByStepWarning, kernel
from ._math import abs, ceil, clamp, complex, conj, cos, detach, elu, erf, exp, exp2, expm1, floor, gelu, leaky_relu, lerp, log, log1p, log2, logaddexp, logsigmoid, maximum, minimum, neg, polar, pow, reciprocal, relu, round, rsqrt, sigmoid, sign, silu, sin, softplus, sqrt, square, tanh
from ._states import cumprod, cumsum, last, logcumsumexp, recurrence, scan, shift, state
from ._value import Value, where

__all__ = ['Kernel', 'StepByStepWarning', 'Value', 'abs', 'amax', 'amin', 'ceil', 'clamp', 'complex', 'conj', 'cos', 'cumprod', 'cumsum', 'detach', 'elu', 'erf', 'exp', 'exp2', 'expm1', 'extent', 'floor', 'gelu', 'index', 'kernel', 'last', 'leaky_relu', 'lerp', 'log', 'log1p', 'log2', 'logaddexp', 'logcumsumexp', 'logsigmoid', 'logsumexp', 'maximum', 'mean', 'minimum', 'neg', 'normalize', 'polar', 'pow', 'reciprocal', 'recurrence', 'relu', 'rename', 'rms_norm', 'round', 'rsqrt', 'scan', 'shift', 'sigmoid', 'sign', 'silu', 'sin', 'softmax', 'softplus', 'sqrt', 'square', 'state', 'sum', 'take', 'tanh', 'where']
