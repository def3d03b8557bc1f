"""scikit-learn estimators: the hashing classifier, and the usual tools for SPD matrices."""

from spdjax.estimators.classifier import SPDHashClassifier
from spdjax.estimators.mdm import MDM
from spdjax.estimators.recenter import Recenter
from spdjax.estimators.tangent_space import TangentSpace

__all__ = ["MDM", "Recenter", "SPDHashClassifier", "TangentSpace"]
