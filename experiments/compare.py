"""The same comparison on any labelled sets."""

from experiments.experiment import Experiment
from experiments.runner import main

EXPERIMENT = Experiment(name="compare")

if __name__ == "__main__":
    main(EXPERIMENT)
