"""The kernel machine: the model on SPD features that `spdjax.fit` trains by default."""

from spdjax.kernel_machine.recipe import KernelRecipe

__all__ = ["KernelRecipe"]
