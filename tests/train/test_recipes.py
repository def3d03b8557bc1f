import re
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_equal

import spdjax
from spdjax.estimators import SPDHashClassifier
from spdjax.train import DefaultRecipe, KernelRecipe


@pytest.fixture(scope="module")
def guide():
    """The classes in the guide's example of a user's own recipe."""
    page = (Path(__file__).parents[2] / "docs" / "training.md").read_text(encoding="utf-8")
    namespace = {"__name__": __name__}
    exec(re.search(r"(?s)## Your own recipe.*?```python\n(.*?)```", page)[1], namespace)
    return namespace


def test_every_way_to_name_the_kernel_machine_gives_one_model(problem):
    usual = spdjax.fit(problem[0], bits=16, epochs=3)
    for arguments in (
        {"recipe": "default", "bits": 16, "epochs": 3},
        {"recipe": KernelRecipe(bits=np.int64(16), epochs=3)},
        {"recipe": DefaultRecipe(bits=16, epochs=9), "epochs": 3},
    ):
        hasher = spdjax.fit(problem[0], **arguments)
        assert_equal(jax.tree.leaves(hasher), jax.tree.leaves(usual))
    assert usual.settings["recipe"] == "kernel"
    estimator = SPDHashClassifier(recipe=KernelRecipe(bits=16, epochs=3)).fit(problem[0])
    assert estimator.hasher_.bits == 16


def test_a_users_recipe_learns_resumes_and_is_saved(problem, guide, tmp_path):
    train, test = problem
    arguments = {"recipe": guide["LinearRecipe"](bits=16), "checkpoint": tmp_path / "checkpoint"}
    hasher = spdjax.fit(train, **arguments)
    assert np.mean(hasher.predict(test) == test.labels) > 0.8
    assert hasher.settings["recipe"] == "LinearRecipe"
    spdjax.fit(train, **arguments).save(tmp_path / "model")
    assert hasher.encode(test).shape == (32, 2)
    assert_equal(spdjax.load(tmp_path / "model").encode(test), hasher.encode(test))


def test_a_recipes_class_is_refused_in_place_of_an_instance(problem):
    with pytest.raises(ValueError, match="an instance of Recipe"):
        spdjax.fit(problem[0], recipe=KernelRecipe)
