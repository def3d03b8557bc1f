"""Objects seen from 41 sides (Leibe and Schiele 2003), with five of each class for training."""

from experiments.experiment import Experiment, Published, Shape
from experiments.runner import main

EXPERIMENT = Experiment(
    name="eth80",
    title="ETH-80",
    shape=Shape(train=40, test=40, classes=8, features=400, frames=41),
    train_fraction=0.5,
    published={
        "cdl": Published("94.0"),
        "rmml": Published("95.0"),
        "spdml-aim": Published("90.75"),
        "spdml-stein": Published("90.75"),
        "spdnet": Published("95.5"),
    },
)

if __name__ == "__main__":
    main(EXPERIMENT)
