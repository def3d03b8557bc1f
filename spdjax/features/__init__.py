"""Pretrained networks that turn frames into patch tokens, and the pooling of those tokens."""

from spdjax.features.dinov2 import Dinov2, Tokens, tokens
from spdjax.features.extractor import Extractor
from spdjax.features.moments import Moments
from spdjax.features.pooling import (
    AppearancePool,
    ChangePool,
    appearance,
    central_patches,
    central_weights,
    change,
)
from spdjax.features.weights import pretrained

__all__ = [
    "AppearancePool",
    "ChangePool",
    "Dinov2",
    "Extractor",
    "Moments",
    "Tokens",
    "appearance",
    "central_patches",
    "central_weights",
    "change",
    "pretrained",
    "tokens",
]
