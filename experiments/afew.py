"""Emotions in film clips, from the matrices that Huang and Van Gool made of AFEW."""

from experiments.experiment import Experiment, Published, Shape
from experiments.runner import main

EXPERIMENT = Experiment(
    name="afew",
    title="AFEW",
    shape=Shape(train=1747, test=371, classes=7, features=400, frames=40, as_matrices=True),
    url="https://data.vision.ee.ethz.ch/zzhiwu/ManifoldNetData/SPDData/AFEW_SPD_data.zip",
    published={
        "cdl": Published("29.65", "19.96", "28.23 MB", "0.25 s"),
        "rmml": Published("15.90", "17.07", "2.52 GB", "4,847.73 s"),
        "spdml-aim": Published("15.36", "16.79", "2.52 GB", "4,847.73 s"),
        "spdml-stein": Published("16.98", "16.84", "2.52 GB", "4,847.73 s"),
        "itq": Published("19.14", "25.30", "132.38 KB", "0.01 s"),
        "sdh": Published("31.27", "32.51", "132.38 KB", "0.01 s"),
        "spdnet": Published("25.34", "25.10", "8.27 MB", "0.28 s"),
        "spdhnet": Published("32.61", "34.28", "132.38 KB", "0.01 s"),
    },
)

if __name__ == "__main__":
    main(EXPERIMENT)
