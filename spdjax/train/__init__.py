"""`fit`, its built-in recipes, and the trained `SetHasher`."""

from spdjax.kernel_machine.recipe import KernelRecipe
from spdjax.recipes.duplicates import near_duplicates
from spdjax.train.fitting import RECIPES, fit
from spdjax.train.hasher import SetHasher
from spdjax.train.paper import PaperRecipe

DefaultRecipe = KernelRecipe  # another name for the same class

__all__ = [
    "RECIPES",
    "DefaultRecipe",
    "KernelRecipe",
    "PaperRecipe",
    "SetHasher",
    "fit",
    "near_duplicates",
]
