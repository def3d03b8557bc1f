"""The interface between `spdjax.fit` and a recipe, for writing a recipe of your own."""

from spdjax.recipes.inputs import Inputs, array_inputs, pooled_inputs
from spdjax.recipes.network import Network
from spdjax.recipes.recipe import Batch, Objective, Plan, Recipe
from spdjax.recipes.training_data import TrainingData

__all__ = [
    "Batch",
    "Inputs",
    "Network",
    "Objective",
    "Plan",
    "Recipe",
    "TrainingData",
    "array_inputs",
    "pooled_inputs",
]
