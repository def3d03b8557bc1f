"""The matrix functions in the form that runs in both modes, so that geometry needs no option."""

from functools import partial

from spdjax import linalg

expm = partial(linalg.expm, forward_mode=True)
logm = partial(linalg.logm, forward_mode=True)
powm = partial(linalg.powm, forward_mode=True)
sqrtm = partial(linalg.sqrtm, forward_mode=True)
