from .errors import FacespaceError as FacespaceError
from .errors import UnreadableError as UnreadableError
from .estimators import LDA as LDA
from .estimators import PCA as PCA
from .estimators import QDA as QDA
from .estimators import DifferenceSVM as DifferenceSVM
from .estimators import Eigenfaces as Eigenfaces
from .estimators import Fisherfaces as Fisherfaces
