"""The recipes that have a name, and a caller's choice of a recipe and its settings."""

import dataclasses
from typing import Any

import numpy as np

from spdjax.kernel_machine import KernelRecipe
from spdjax.recipes import Recipe
from spdjax.train.paper import PaperRecipe

RECIPES: dict[str, Recipe] = {
    "kernel": KernelRecipe(),
    "default": KernelRecipe(),
    "paper": PaperRecipe(),
    "spdnet": PaperRecipe(hashing=False),
}


def configured(recipe: str | Recipe = "kernel", seed: int = 0, **settings: Any) -> Recipe:
    """The recipe with the settings that are not None. Bad settings or a bad seed are refused."""
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise ValueError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
    base = RECIPES.get(recipe) if isinstance(recipe, str) else recipe
    if not isinstance(base, Recipe):
        raise ValueError(
            f"recipe must be one of {', '.join(RECIPES)}, or an instance of Recipe, not {recipe!r}"
        )
    known = [field.name for field in dataclasses.fields(base)]
    given = {key: value for key, value in settings.items() if value is not None}
    for key in given.keys() - known:
        raise TypeError(f"the {base.name} recipe has no setting {key!r}: it has {', '.join(known)}")
    return dataclasses.replace(base, **given)
