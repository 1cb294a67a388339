# The public names. `__init__.py` loads each from here on first use, and editors read them here too.
from .api.compare import compare as compare
from .api.cut import cut as cut
from .api.demo import demo as demo
from .api.export import export as export
from .api.ingest import ingest_data as ingest_data
from .api.label import label as label
from .api.predict import predict as predict
from .api.run import run as run
from .api.score import score as score
from .api.search import Search as Search
from .api.search import search as search
from .app.command import review as review
from .data.inputs import open_features as open_features
from .deploy.connect import connected as connected
from .errors import ChunkError as ChunkError
from .errors import ClusteringWarning as ClusteringWarning
from .errors import InputError as InputError
from .estimators.auto import AutoCluster as AutoCluster
from .estimators.fuzzy import FuzzyCMeans as FuzzyCMeans
from .estimators.hierarchy import SingleLink as SingleLink
from .estimators.hierarchy import Ward as Ward
from .estimators.kmeans import KMeans as KMeans
from .estimators.kmeans import MiniBatchKMeans as MiniBatchKMeans
from .estimators.loading import load as load
from .estimators.vote import MajorityVoteClassifier as MajorityVoteClassifier
from .neighbours.query import neighbors as neighbors
from .selection.sweep import sweep as sweep
from .validity.evaluate import evaluate as evaluate
from .validity.score import Score as Score

__version__: str
