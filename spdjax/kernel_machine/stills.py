"""Sets whose frames do not change. Their covariance is zero, so only their picture can be read."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from spdjax import data, linalg
from spdjax.kernel_machine import bits
from spdjax.kernel_machine.embedding import Embedding, mean_frame
from spdjax.kernel_machine.kernel import Affine, Kernel
from spdjax.kernel_machine.trials import FIRST_SHARPNESS, best_trial
from spdjax.recipes import units
from spdjax.recipes.folds import Folds
from spdjax.recipes.training_data import Share
from spdjax.storage import Record

_STILL = 0.01  # of the usual variance: the noise that compression adds to a still clip is less


class Stills(Record, tag="spdjax/Stills"):
    """A classifier and content bits for one picture, learned from a frame of each training set."""

    limit: Any  # a still set varies less than this, in the embedding's units
    scales: Float[Any, " d"]  # that standardise a picture
    kernel: Kernel
    classifier: Affine
    content: Affine

    @classmethod
    def fit(
        cls,
        share: Share,
        rows: Int[np.ndarray, " m"],
        folds: Folds,
        embedding: Embedding,
        content_bits: int,
        seed: int,
    ) -> Self:
        labels, weights = share.labels[rows], share.weights[rows]
        pictures = share.collect(_middle_frames, rows).astype(float)
        scales = units.scales(units.spread(pictures, weights), pictures.dtype)
        z = ((pictures - embedding.origin) * scales).astype(embedding.projection.dtype)
        trial = best_trial([(embedding, z)], folds, weights, FIRST_SHARPNESS)
        kernel, projection, layer, _ = trial.extended(z, labels, weights)
        content = bits.content(trial.components, labels, content_bits, seed)
        limit = min(_STILL, embedding.least_variance / 4)
        return cls(limit, scales, kernel, projection.then(layer), content)

    def __call__(
        self,
        x: linalg.Factored,
        embedding: Embedding,
        logits: Float[Array, "n classes"],
        content: Float[Array, "n content_bits"],
    ) -> tuple[Float[Array, "n classes"], Float[Array, "n content_bits"]]:
        """`logits` and `content`, with those of the still sets replaced."""
        picture = mean_frame(x) - embedding.origin
        variance = embedding.total_variance(x)
        # A set that is only quiet has a mean as small as its changes, and so is not still.
        contrast = jnp.sum((picture * embedding.scales) ** 2, -1)
        still = (variance <= jnp.minimum(self.limit * picture.shape[-1], _STILL * contrast))[
            :, None
        ]
        responses = self.kernel(picture * self.scales)
        return (
            jnp.where(still, self.classifier(responses), logits),
            jnp.where(still, self.content(responses), content),
        )


def blank(sets: data.Sets | data.PatchSets, reads_pictures: bool) -> Bool[np.ndarray, " n"]:
    """The sets in which a model can see nothing.

    They are zero matrices, and still sets if their picture is flat or the model reads no pictures.
    """
    if isinstance(sets, data.PatchSets):
        return sets.lengths == 0
    if isinstance(sets, data.Matrices):
        found = ~np.einsum("nii->ni", sets.matrices).any(1)
    else:
        frames = sets.frames.reshape(len(sets.frames), sets.features)
        firsts, lasts = frames[sets.offsets[:-1]], frames[sets.offsets[1:] - 1]
        found = (firsts == lasts).all(1)
        if reads_pictures:
            found &= (firsts == firsts[:, :1]).all(1) & (sets.features > 1)
        found[found] = [(sets[row] == sets[row][0]).all() for row in np.flatnonzero(found)]
    return found


def _middle_frames(sets: data.ImageSets) -> Float[np.ndarray, "n d"]:
    middles = sets.frames[sets.offsets[:-1] + sets.lengths // 2]
    return units.values(middles)
