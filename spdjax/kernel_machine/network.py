"""The trained kernel machine, for frames and matrices."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Float

from spdjax import linalg, nn
from spdjax.data.pooling import Pooled
from spdjax.kernel_machine.embedding import Embedding
from spdjax.kernel_machine.kernel import Affine, Kernel
from spdjax.kernel_machine.short import ShortSets
from spdjax.kernel_machine.stills import Stills
from spdjax.recipes import Network


class KernelNetwork(Network, tag="spdjax/KernelNetwork"):
    """Embeds a set, and compares it with the anchors. Both halves of its code follow from that.

    The class bits are the classes' `centres`, averaged by the classifier's probabilities. The
    content bits are a linear map of the responses to the first anchors.
    """

    embedding: Embedding
    kernel: Kernel
    classifier: Affine
    centres: Float[Any, "classes class_bits"]
    content: Affine
    short: ShortSets | None
    stills: Stills | None = None

    @property
    def width(self) -> int:
        return len(self.embedding.projection)

    @property
    def bits(self) -> int:
        return self.centres.shape[1] + len(self.content.bias)

    @property
    def keep_mean(self) -> bool:
        return self.embedding.keep_mean

    @property
    def reads_pictures(self) -> bool:
        return self.stills is not None or bool(self.embedding.mean_weight)

    def __call__(self, x: Pooled) -> nn.Output:
        z = self.embedding(x)
        responses = self.kernel(z)
        logits = self.classifier(responses)
        if self.short is not None and isinstance(x, linalg.Factored):
            logits = self.short(x, z, responses, logits)
        content = self.content(responses[:, : len(self.content.weights)])
        if self.stills is not None and isinstance(x, linalg.Factored):
            logits, content = self.stills(x, self.embedding, logits, content)
        votes = linalg.matmul(jax.nn.softmax(logits), self.centres)
        return nn.Output(jnp.concatenate([votes, jnp.tanh(content)], -1), logits)
