"""The paper's network beside the same one in spd_learn with geoopt, in float32."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
import torch

import spdjax
from benchmarks.sets import synthetic, training_sets
from benchmarks.timing import Options, Row, compare, measure, near
from benchmarks.torch_network import TorchNetwork, torch_device
from spdjax import data, losses, optim
from spdjax.recipes.training_data import TrainingData
from spdjax.train.paper import PaperNetwork, PaperRecipe

PEER = "spd_learn"
DIMS = (400, 200, 100, 50)
EPOCHS = 50  # of one `fit`, whose checks and set-up count towards its epochs


def rows(options: Options) -> Iterator[Row]:
    name, clips = training_sets(options, "hockey")
    on_gpu = torch_device() != "cpu"  # where the peer is slow enough for a part of the data
    clips = _spread(clips, 120) if options.quick or on_gpu else clips
    matrices = data.Matrices(data.covariances(clips), labels=clips.labels)
    yield from _epochs(name, {"matrices": matrices, "frames": clips}, DIMS)
    yield from _encoding(name, _shortened(clips), len(clips), ["frames", "matrices"])
    yield _own_step(name, _spread(matrices, 30))
    for key, dims in [("FPHA", (63, 56, 46, 36)), ("EEG", (22, 20, 16, 12))]:
        source, sets = training_sets(options, key)
        yield from _epochs(source, {"matrices": sets}, dims)
    if options.quick:
        return
    for count, length in [(4097, 2), (33, 5000), (1, 40)]:
        yield from _encoding(
            "synthetic", synthetic(max(count, 2), length, 61, 2), count, ["frames"]
        )
    other = replace(
        matrices, matrices=matrices.matrices + np.float32(1e-3) * np.eye(400, dtype="f")
    )
    yield from _epochs(f"{name} + 1e-3·I, which `fit` cannot factor", {"matrices": other}, DIMS)
    for sets, kind in [(matrices, "factored"), (other, "not factored")]:
        faint = _spread(replace(sets, matrices=sets.matrices * 1e-4), 120)
        yield from _epochs(f"{name} × 1e-4, ReEig always active, {kind}", {"matrices": faint}, DIMS)
    if on_gpu:
        clips, name = synthetic(1024, 41, 400, 7), "synthetic"
        matrices = data.Matrices(data.covariances(clips), labels=clips.labels)
        yield from _epochs(name, {"matrices": matrices, "frames": clips}, DIMS, 1024)
        for size in (30, 1024):
            yield _on_device(matrices.take(slice(size)))


def _epochs(
    name: str, forms: dict[str, data.Sets], dims: tuple[int, ...], size: int = 30
) -> Iterator[Row]:
    """The peer always gets ready matrices on its device, which is its best case."""
    network, x, labels = _problem(forms["matrices"], dims)
    order = np.random.default_rng([0, 0]).permutation(len(x))  # that of `fit`'s first epoch

    torch_network = TorchNetwork(network, torch_device())
    peer_epoch = partial(torch_network.epoch, x, labels, order, size)
    first_loss = peer_epoch()
    timings = {peer: measure(call) for peer, call in _peers(peer_epoch, dims[0]).items()}
    peer = min(timings, key=lambda key: timings[key][0])
    for form, sets in forms.items():

        def fit(sets: data.Sets = sets) -> spdjax.SetHasher:
            return spdjax.fit(sets, recipe="paper", dims=dims, epochs=EPOCHS, batch_size=size)

        seconds, first, hasher = measure(fit)
        work = f"Epoch of `fit` from {form}, {'→'.join(map(str, dims))}, batch {size}"
        work += f", {len(x)} sets: {name}"
        note = near(hasher.history["loss"][0], first_loss)
        yield Row(work, seconds / EPOCHS, first, peer, timings[peer][0], note)


def _shortened(clips: Any) -> data.ImageSets:
    """The peer needs one length, and floats."""
    frames = np.stack([clip[:40].reshape(40, -1) for clip in clips])
    frames = frames / np.float32(255) if frames.dtype == np.uint8 else frames
    return data.ImageSets.from_arrays(frames, clips.labels)


def _encoding(name: str, clips: data.ImageSets, count: int, forms: list[str]) -> Iterator[Row]:
    hasher = spdjax.fit(clips, recipe="paper", epochs=1)
    peer = TorchNetwork(hasher.network, torch_device())  # type: ignore[arg-type]
    size = 30 if torch_device() == "cpu" and clips.features == 400 else 1024
    clips = clips.take(slice(count))
    frames, matrices = clips.frames.reshape(count, -1, clips.features), data.covariances(clips)
    for form in forms:
        sets, x = (clips, frames) if form == "frames" else (matrices, matrices)
        yield compare(
            f"`encode` from {form}, {' × '.join(f'{n:,}' for n in x.shape)}: {name}",
            partial(hasher.features, sets),
            _peers(partial(peer.features, torch.from_numpy(x), size), clips.features),
            near,
        )


def _own_step(name: str, sets: data.Sets) -> Row:
    """What a user of `nn.SPDHNet` writes. Nothing is known of the matrices in advance."""
    network, x, labels = _problem(sets, DIMS)
    model, tx = network.module, optim.stiefel_sgd(PaperRecipe.learning_rate)

    def loss(params: Any, x: jax.Array, labels: jax.Array) -> jax.Array:
        out: Any = model.apply({"params": params}, x)
        return (
            losses.classification(out.logits, labels)
            + PaperRecipe.alpha * losses.pairwise(out.features, labels)
            + PaperRecipe.beta * losses.quantisation(out.features)
        )

    @jax.jit
    def step(params: Any, state: Any, x: jax.Array, labels: jax.Array) -> Any:
        value, gradient = jax.value_and_grad(loss)(params, x, labels)
        updates, state = tx.update(gradient, state, params)
        return value, optax.apply_updates(params, updates), state

    batch = jax.device_put((x.cpu().numpy(), labels.cpu().numpy()))
    state = tx.init(network.params)
    peer = TorchNetwork(network, torch_device())
    first_loss = float(peer.step(x, labels))
    return compare(
        f"Your own jitted step over `nn.SPDHNet`, bare 400×400 arrays, batch 30: {name}",
        lambda: step(network.params, state, *batch),
        _peers(lambda: float(peer.step(x, labels)), 400),
        lambda ours, _: near(ours[0], first_loss),
    )


def _on_device(sets: data.Sets) -> Row:
    network, x, _ = _problem(sets, DIMS)
    peer, batch = TorchNetwork(network, torch_device()), jax.device_put(x.cpu().numpy())
    forward = jax.jit(PaperNetwork.__call__)
    return compare(
        f"`nn.SPDHNet` forward, bare 400×400 arrays on the device, batch {len(x)}: synthetic",
        lambda: np.asarray(forward(network, batch).features),
        {PEER: lambda: peer.features(x, len(x))},
        near,
    )


def _problem(sets: Any, dims: tuple[int, ...]) -> tuple[Any, torch.Tensor, torch.Tensor]:
    """The network that `fit` starts from, and the data on the peer's device."""
    training = TrainingData.of(sets, None, None)
    x = torch.tensor(sets.matrices, dtype=torch.float32, device=torch_device())
    labels = torch.tensor(training.labels, dtype=torch.int64, device=torch_device())
    return PaperRecipe(dims=dims).plan(training, 0, None).model, x, labels


def _peers(call: Callable[[], Any], width: int) -> dict[str, Callable[[], Any]]:
    """The peer, also on one thread where the matrices are small enough for that to help."""

    def on_one_thread() -> Any:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        result = call()
        torch.set_num_threads(threads)
        return result

    helps = width < 100 and torch_device() == "cpu"
    return {PEER: call} | ({f"{PEER}, one thread": on_one_thread} if helps else {})


def _spread(sets: data.Sets, count: int) -> data.Sets:
    return sets.take(np.linspace(0, len(sets) - 1, count).astype(int))
