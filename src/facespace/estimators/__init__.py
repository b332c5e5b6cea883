"""scikit-learn estimators, thin over `facespace.subspace`."""

from .discriminants import LDA, QDA
from .faces import DifferenceSVM, Eigenfaces, Fisherfaces
from .pca import PCA

__all__ = ["LDA", "PCA", "QDA", "DifferenceSVM", "Eigenfaces", "Fisherfaces"]
