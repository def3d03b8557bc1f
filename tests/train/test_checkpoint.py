from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_equal

import spdjax
from spdjax.kernel_machine import network
from spdjax.train import feed


def interrupted(monkeypatch, at, error, *arguments, **settings):
    """Run `fit` until `error` strikes in the epoch `at`, and return the epochs that it began."""
    begun, epoch = [], feed.Feed.epoch

    def watched(self, number):
        begun.append(number)
        if number == at:
            raise error
        return epoch(self, number)

    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(feed.Feed, "epoch", watched)
        spdjax.fit(*arguments, **settings)
    return begun


def test_a_resumed_run_ends_where_an_unbroken_one_does(problem, settings, tmp_path, monkeypatch):
    train, path = problem[0], tmp_path / "checkpoint"
    interrupted(monkeypatch, 7, KeyboardInterrupt, train, checkpoint=path, **settings)
    assert interrupted(monkeypatch, 9, OSError, train, checkpoint=path, **settings) == [7, 8, 9]
    unbroken = spdjax.fit(train, **settings)
    monkeypatch.delattr(network, "start")  # the start comes from the checkpoint too
    resumed = spdjax.fit(train, checkpoint=path, **settings)
    assert_equal(jax.tree.leaves(resumed), jax.tree.leaves(unbroken))

    for change in ({"seed": 1}, {"sets": replace(train, frames=train.frames + 1)}):
        with pytest.raises(ValueError, match="other data or settings"):
            spdjax.fit(**{"sets": train, **settings, **change}, checkpoint=path)


def test_a_diverging_run_stops_and_keeps_its_last_good_state(problem, settings, tmp_path):
    path = tmp_path / "checkpoint"
    with pytest.raises(FloatingPointError, match="learning rate"):
        spdjax.fit(problem[0], checkpoint=path, **settings | {"learning_rate": 1e38})
    assert all(np.isfinite(leaf).all() for leaf in spdjax.load(path).leaves)
