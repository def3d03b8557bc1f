"""Recipes, the training loop, and the trained `SetHasher`."""

from spdjax.train.default import DefaultRecipe
from spdjax.train.duplicates import near_duplicates
from spdjax.train.fitting import RECIPES, fit
from spdjax.train.hasher import SetHasher
from spdjax.train.paper import PaperRecipe

__all__ = ["RECIPES", "DefaultRecipe", "PaperRecipe", "SetHasher", "fit", "near_duplicates"]
