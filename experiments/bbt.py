"""Face tracks from The Big Bang Theory. No public copy is known, so bring your own."""

from experiments.experiment import Experiment, Published, Shape
from experiments.runner import main

EXPERIMENT = Experiment(
    name="bbt",
    title="BBT",
    shape=Shape(train=3268, test=1399, classes=15, features=512, frames=40),
    train_fraction=3268 / 4667,
    published={
        "cdl": Published("87.56", "88.49", "116.36 MB", "1.85 s"),
        "rmml": Published("97.78", "50.93", "9.11 GB", "14,364.62 s"),
        "spdml-aim": Published("over a week", "", "9.11 GB", "14,364.62 s"),
        "spdml-stein": Published("over a week", "", "9.11 GB", "14,364.62 s"),
        "itq": Published("93.14", "92.32", "291.69 KB", "0.02 s"),
        "sdh": Published("95.00", "94.80", "291.69 KB", "0.02 s"),
        "spdnet": Published("97.20", "93.45", "18.23 MB", "1.97 s"),
        "spdhnet": Published("97.64", "94.59", "291.69 KB", "0.02 s"),
    },
)

if __name__ == "__main__":
    main(EXPERIMENT)
