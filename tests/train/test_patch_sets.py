"""Training on a frame network's tokens, and marking unfamiliar sets. All the data is synthetic."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import spdjax
from spdjax import data
from spdjax.data.patch_sets import PatchSet
from spdjax.features import Extractor, Moments
from spdjax.kernel_machine import recipe
from spdjax.recipes import TrainingData

EXTRACTOR = Extractor("synthetic", "no weights")


def patch_sets(rng, labels, shift=0.0, by_change=True):
    """Tokens whose class shows in one direction of their steps, or else of their patches."""
    sets = []
    for label in labels:
        tokens = rng.normal(size=(1, 30, 8)) + 0.4 * rng.normal(size=(5, 30, 8))
        signal = rng.normal(size=(5 if by_change else 1, 30))
        tokens[..., label] = tokens[..., label] * (not by_change) + 1.5 * signal
        tokens += 2 + shift * np.arange(8) + 0.2 * rng.normal(size=8)
        sets.append(PatchSet.of(Moments.of(tokens, np.ones(30)), tokens.mean((0, 1))))
    return data.PatchSets.joined(sets, len(sets), 8, labels=labels, preprocessing=EXTRACTOR)


@pytest.mark.parametrize("by_change", [False, True])
def test_the_view_that_holds_the_class_is_chosen(rng, by_change):
    train, test = (patch_sets(rng, np.arange(90) % 3, 0, by_change) for _ in range(2))
    model = spdjax.fit(train)
    assert (model.predict(test) == test.labels).mean() > 0.9
    assert bool(model.settings["mix"]["change"]) == by_change


@pytest.mark.parametrize("of_tokens", [True, False], ids=["tokens", "frames"])
def test_the_anchors_keep_the_components_that_the_network_gives_them(
    rng, problem, of_tokens, monkeypatch
):
    monkeypatch.setattr(recipe, "_TRIAL_SETS", 12)  # so that more sets join the tried ones
    sets = patch_sets(rng, np.arange(32) % 3) if of_tokens else problem[0]
    training = TrainingData.of(sets, None, None, rng.uniform(0.5, 2, 32))
    start = recipe.KernelRecipe(anchors=24).start(training, 0)
    plain = start.network.projected(sets, start.projection)
    assert_allclose(start.inputs(training), plain, atol=1e-3 * np.abs(plain).max())


def test_a_checkpoint_is_refused_for_other_tokens_of_the_same_files(rng, tmp_path):
    sets = patch_sets(rng, np.arange(12) % 3)

    def fit(**change):
        read = replace(sets, preprocessing=EXTRACTOR.replace(**change))
        return spdjax.fit(read, epochs=2, checkpoint=tmp_path / "checkpoint")

    assert_allclose(fit().features(sets), fit(name="moved").features(sets))
    for change in ({"digest": "other weights"}, {"patches": 64}, {"every": 2.0}):
        with pytest.raises(ValueError, match="other data or settings"):
            fit(**change)


def test_few_familiar_sets_are_marked_and_all_foreign_ones(rng):
    model = spdjax.fit(patch_sets(rng, np.arange(300) % 3))
    assert 0 < model.unfamiliar(patch_sets(rng, np.arange(400) % 3)).mean() < 0.06
    assert model.unfamiliar(patch_sets(rng, np.arange(30) % 3, shift=0.5)).all()


def test_matrices_in_other_units_are_unfamiliar(rng):
    frames = rng.normal(size=(400, 40, 5))
    frames[::2, :, 0] *= 2
    matrices = frames.mT @ frames
    model = spdjax.fit(matrices[:200], np.arange(200) % 2)
    assert model.unfamiliar(matrices[200:]).mean() < 0.08
    assert model.unfamiliar(100 * matrices[200:]).all()
