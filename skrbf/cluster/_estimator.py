"""The HierKMeans estimator."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state

from .._core import parameters as rules
from .._core.block import Array, Block, as_matrix, dense
from .._core.estimator import Estimator, FittedAttribute, row_wise
from .._core.inputs import InputMap
from .._core.nearest import nearest_labels
from .._core.pairwise import Pairwise
from .._core.record import State
from .._core.source import Source
from .._core.threads import Workers
from .._core.validation import check_weights
from .._kernels.pairwise import DISTANCE, SQUARED_DISTANCE
from ._fit import cluster_source, source_inertia
from ._linkage import LINKAGES
from ._model import KMeansModel, build_model, from_format_1, user_inertia
from ._records import Settings
from ._sphere import directions, unit_rows, unit_source
from ._stream import continue_stream


def _check_centers(
    name: str, centers: Any, inputs: InputMap, on_sphere: bool, n_clusters: int | None
) -> Array:
    """Return a user's centres as a new array in internal coordinates."""
    centers = dense(check_array(centers, accept_sparse=True, input_name=name))
    shape = n_clusters or len(centers), inputs.columns.n_features
    if centers.shape != shape:
        raise ValueError(
            f"{name} has shape {centers.shape}, but there are {shape[0]} clusters and "
            f"{shape[1]} features."
        )
    if not on_sphere:
        return inputs.to_internal(centers)
    peaks = np.abs(centers).max(axis=1, keepdims=True)
    if not peaks.all():
        raise ValueError(f"{name} has a row of zeros, which has no direction for metric='cosine'.")
    return directions(centers / peaks)


def _prepared(source: Source, sample_weight: Any, on_sphere: bool, workers: Workers) -> Source:
    """Return the rows with their weights, and at length 1 if they belong on the sphere."""
    weights = check_weights(sample_weight, source.n_rows, lazy=not source.is_local)
    source = source if weights is None else source.replace(weights=weights)
    return unit_source(source, workers) if on_sphere else source


class _Centers(FittedAttribute):
    """The one fitted attribute that can be replaced, as users of KMeans do."""

    def __set__(self, estimator: Any, value: Any) -> None:
        model = estimator._fitted()
        centers = _check_centers(self.name, value, model.inputs, model.on_sphere, None)
        estimator._model = model.replace(centers=centers)


class HierKMeans(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator[KMeansModel]
):
    """K-means that starts from a cut of a hierarchy.

    A drop-in for :class:`sklearn.cluster.KMeans`. With hierarchical seeding the result
    depends on neither a seed nor the order of the rows.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        Number of clusters. "auto" takes the sharpest elbow of the inertia curve, between
        `min_clusters` and `max_clusters`.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means: only a row's direction counts, the centres have length
        1, and distances and the inertia are in terms of one minus the cosine. Rows of zeros
        are ignored, as if they had no weight.
    init : {"hierarchical", "random", "k-means++"}, array or callable, \
default="hierarchical"
        The starting centres. An array of shape (n_clusters, n_features) gets plain Lloyd
        iterations. A callable is called as ``init(X, n_clusters, random_state=...)``, with
        the rows as given, or with a sample of a Dask array.
    linkage : {"ward", "single", "complete", "centroid", "average"}, default="ward"
        The distance between clusters in the hierarchy.
    max_leaves : int, "auto" or None, default="auto"
        More distinct rows than this are first reduced to as many weighted summaries.
        "auto" keeps up to 256 rows as they are. Otherwise it is 8 for each cluster and at least
        64 (256 in a stream or without `refine`), or 2 with many clusters or wide sparse rows.
        None builds the exact hierarchy, in quadratic time.
    refine : bool, default=True
        After hierarchical seeding, merge and split clusters or move single rows, wherever
        that lowers the inertia.
    min_clusters : int, default=1
        The fewest clusters that ``n_clusters="auto"`` considers.
    max_clusters : int, default=128
        The most that it considers. It warns if it chooses this number.
    n_init : int or "auto", default="auto"
        Number of random starts: "auto" is 1 for "k-means++" and 10 for the others. No
        effect on hierarchical or given centres.
    max_iter : int, default=300
        The most Lloyd iterations in a run, and the most passes that move single rows.
    tol : float or "auto", default="auto"
        Lloyd's iterations stop when the squared shares of each cluster's weight that came or
        went add up to at most this. 0 runs until no assignment changes. "auto" is 1e-4, but
        with many clusters or wide sparse rows it leaves the work to the moves of single rows.
    forgetting_factor : float, default=1.0
        Each `partial_fit` multiplies the weight of all earlier rows by this.
    random_state : int, RandomState instance or None, default=None
        Seeds the random starts. No effect on hierarchical or given centres.
    copy_x : bool, default=True
        No effect: `X` is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        No effect: distance bounds are always used.
    n_jobs : int, default=None
        Number of threads. None means all the cores that the process may use.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (`n_clusters_`, n_features)
        The centres, in float64. Assign an array to predict with other centres.
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre. After `partial_fit`, for the last batch.
    inertia_ : float
        Weighted sum of those rows' squared distances to their centres, or of their
        cosine distances.
    inertia_curve_ : ndarray of shape (`n_iter_`,)
        The inertia after each iteration of the last Lloyd run. After `partial_fit`, that
        of the summaries.
    n_iter_ : int
        Number of iterations in that run.
    init_centers_ : ndarray of shape (`n_clusters_`, n_features)
        The starting centres.
    n_clusters_ : int
        The number of clusters in use.
    cut_scores_ : ndarray of shape (n_tried,)
        How sharp the elbow is at 1, 2, ... clusters. One cluster scores 0, or 1 if the rows
        look like a single blob. Only with ``n_clusters="auto"``.
    linkage_matrix_ : ndarray of shape (n_leaves - 1, 4)
        The hierarchy in SciPy's format, with counts of leaves. Only with hierarchical
        seeding.
    leaf_labels_ : ndarray of shape (n_samples,)
        Each row's leaf. Only with hierarchical seeding.
    n_features_in_ : int
        Number of columns seen during fit.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names.

    Examples
    --------
    >>> from skrbf import HierKMeans
    >>> model = HierKMeans(n_clusters=2).fit([[0], [1], [10], [11]])
    >>> sorted(model.cluster_centers_.ravel().tolist()), model.inertia_
    ([0.5, 10.5], 1.0)
    """

    _rules: ClassVar = rules.SHARED_RULES | {
        "n_clusters": rules.integer(1) | rules.AUTO,
        "init": rules.one_of("hierarchical", "random", "k-means++") | rules.ARRAY | rules.CALLABLE,
        "linkage": rules.one_of(*LINKAGES),
        "max_leaves": rules.one_of("auto", None) | rules.integer(1),
        "refine": rules.BOOLEAN,
        "metric": rules.one_of("euclidean", "cosine"),
        "min_clusters": rules.integer(1),
        "max_clusters": rules.integer(1),
        "n_init": rules.AUTO | rules.integer(1),
        "max_iter": rules.integer(1),
        "tol": rules.NON_NEGATIVE | rules.AUTO,
        "random_state": rules.RANDOM_STATE,
        "copy_x": rules.BOOLEAN,
        "algorithm": rules.one_of("lloyd", "elkan"),
    }
    _model_type = KMeansModel

    cluster_centers_ = _Centers(lambda model: model.to_user(model.centers))
    init_centers_ = FittedAttribute(lambda model: model.to_user(model.seeds))
    n_clusters_ = FittedAttribute(lambda model: len(model.centers))
    labels_ = FittedAttribute(lambda model: model.like_the_rows(model.labels))
    leaf_labels_ = FittedAttribute(lambda model: model.like_the_rows(model.leaf_labels))
    inertia_ = FittedAttribute("inertia")
    inertia_curve_ = FittedAttribute("inertia_curve")
    n_iter_ = FittedAttribute(lambda model: len(model.inertia_curve))
    cut_scores_ = FittedAttribute("cut_scores")
    linkage_matrix_ = FittedAttribute("user_merges")
    n_features_in_ = FittedAttribute("inputs.columns.n_features")
    feature_names_in_ = FittedAttribute("inputs.columns.names")
    _n_features_out = FittedAttribute(lambda model: len(model.centers))

    def __init__(
        self,
        n_clusters: int | str = 8,
        *,
        metric: str = "euclidean",
        init: Any = "hierarchical",
        linkage: str = "ward",
        max_leaves: int | str | None = "auto",
        refine: bool = True,
        min_clusters: int = 1,
        max_clusters: int = 128,
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float | str = "auto",
        forgetting_factor: float = 1.0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.init = init
        self.linkage = linkage
        self.max_leaves = max_leaves
        self.refine = refine
        self.min_clusters = min_clusters
        self.max_clusters = max_clusters
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.forgetting_factor = forgetting_factor
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _settings(self, inputs: InputMap, source: Source) -> Settings:
        """Resolve the parameters. `source` holds the rows as the user gave them."""
        is_choosing, on_sphere = self.n_clusters == "auto", self.metric == "cosine"
        n_clusters = int(self.max_clusters if is_choosing else self.n_clusters)
        name = self.init if isinstance(self.init, str) else None
        if is_choosing and name != "hierarchical":
            raise ValueError("n_clusters='auto' needs init='hierarchical'.")
        if is_choosing:
            rules.integer(self.min_clusters).check("max_clusters", self.max_clusters)
        if self.max_leaves not in ("auto", None):
            fewest = self.min_clusters if is_choosing else n_clusters
            rules.integer(fewest).check("max_leaves", self.max_leaves)
        random_state = None if name == "hierarchical" else check_random_state(self.random_state)
        init, n_init = self.init, self.n_init
        if callable(init):

            def init(sample: Block) -> Array:
                X = as_matrix(source.X) if source.is_local else sample.X
                if not (source.is_local or on_sphere):
                    X = inputs.to_user(X)
                centers = self.init(X.copy(), n_clusters, random_state=random_state)
                return _check_centers("init", centers, inputs, on_sphere, n_clusters)

        elif name is None:
            init, n_init = _check_centers("init", init, inputs, on_sphere, n_clusters), 1
        if n_init == "auto":
            n_init = 1 if name == "k-means++" else 10
        return Settings(
            n_clusters=n_clusters,
            linkage=self.linkage,
            max_leaves=self.max_leaves,
            refine=self.refine,
            max_iter=self.max_iter,
            tol=None if self.tol == "auto" else float(self.tol),
            min_clusters=int(self.min_clusters) if is_choosing else None,
            on_sphere=on_sphere,
            init=init,
            n_init=int(n_init),
            random_state=random_state,
        )

    def _first_rows(self, X: Any) -> tuple[InputMap, Source]:
        inputs, source = InputMap.fit(X, type(self).__name__, self._workers)
        name = "min_clusters" if self.n_clusters == "auto" else "n_clusters"
        if source.n_rows < getattr(self, name):
            raise ValueError(
                f"n_samples={source.n_rows} should be >= {name}={getattr(self, name)}."
            )
        return inputs, source

    def _publish(self, model: KMeansModel, n_empty: int) -> Self:
        n_clusters = len(model.centers)
        if n_empty:
            warnings.warn(
                f"Number of distinct clusters ({n_clusters - n_empty}) found smaller "
                f"than n_clusters ({n_clusters}). X may have too few distinct rows.",
                ConvergenceWarning,
                stacklevel=3,
            )
        if self.n_clusters == "auto" and self.min_clusters < n_clusters == self.max_clusters:
            warnings.warn(
                f"The best number of clusters is max_clusters ({n_clusters}), so there may be "
                "more. Raise max_clusters.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self._model = model
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to cluster.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self : HierKMeans
            The fitted model.
        """
        self._check_parameters()
        inputs, source = self._first_rows(X)
        settings, workers = self._settings(inputs, source), self._workers
        source = _prepared(source, sample_weight, settings.on_sphere, workers)
        result, rows = cluster_source(source, settings, workers)
        model = build_model(inputs, source, result, rows, settings.on_sphere, workers)
        return self._publish(model, result.n_empty)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Find the clusters, and return a copy of `labels_`.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to cluster.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Each row's nearest centre.
        """
        return self.fit(X, sample_weight=sample_weight).labels_.copy()

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Find the clusters, and return the distance from each row to each centre.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to cluster.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        distances : ndarray of shape (n_samples, `n_clusters_`)
            As from `transform`.
        """
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fold a batch into at most `max_leaves` summaries, and update the clusters.

        The summaries are clustered afresh if the batch fits the clusters worse than usual, and
        whenever their weight has grown fourfold.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            More rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        self : HierKMeans
            The updated model. Clusters keep their numbers as far as possible.
        """
        self._check_parameters()
        old, workers = self._model, self._workers
        inputs, source = (
            self._first_rows(X) if old is None else (old.inputs, old.inputs.source(X, workers))
        )
        settings = self._settings(inputs, source)
        if old is not None and old.on_sphere != settings.on_sphere:
            raise ValueError(f"metric={self.metric!r} is not the model's. Call fit to change it.")
        if old is not None and not old.has_hierarchy:  # without a hierarchy, go on from the centres
            if self.n_clusters != len(old.centers):
                raise ValueError(
                    f"n_clusters={self.n_clusters!r}, but the model has {len(old.centers)} "
                    "centres and no hierarchy to cut again. Call fit to change their number."
                )
            settings = settings._replace(init=old.centers, n_init=1)
        batch = _prepared(source, sample_weight, settings.on_sphere, workers)
        model, n_empty = continue_stream(
            old, inputs, batch, settings, self.forgetting_factor, workers
        )
        return self._publish(model, n_empty)

    def _queries(self, model: KMeansModel, X: Any) -> Block:
        block = Block.of(model.inputs.queries(X, self._workers))
        return unit_rows(block, self._workers) if model.on_sphere else block

    @row_wise
    def predict(self, X: Any) -> Array:
        """Return each row's nearest centre, the first of equally near ones.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to label.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Indices into `cluster_centers_`.
        """
        model, workers = self._fitted(), self._workers
        table = self._queries(model, X).table
        return nearest_labels(table, model.prepared, workers, label="Predicting")

    @row_wise
    def transform(self, X: Any) -> Array:
        """Return the distance from each row to each centre.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to transform.

        Returns
        -------
        distances : ndarray of shape (n_samples, `n_clusters_`)
            Euclidean or cosine distances, in float64.
        """
        model, workers = self._fitted(), self._workers
        rows = self._queries(model, X)
        if not model.on_sphere:
            return Pairwise(model.centers, DISTANCE, model.inputs.to_user(1.0))(rows.table, workers)
        distances = Pairwise(model.centers, SQUARED_DISTANCE, 0.5)(rows.table, workers)
        distances[rows.weights == 0] = 1  # rows of zeros, as in scikit-learn
        return distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of `X`. This always favours more clusters.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to score.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts.

        Returns
        -------
        score : float
            Minus the weighted sum of squared or cosine distances to the nearest centres.
        """
        model, workers = self._fitted(), self._workers
        source = _prepared(model.inputs.source(X, workers), sample_weight, model.on_sphere, workers)
        inertia = source_inertia(source, model.centers, workers)
        return -user_inertia(inertia, model.inputs, model.on_sphere)

    def _from_format_1(self, state: State) -> State:
        if "_unit" in state:
            state["_model"] = from_format_1(state)
        return state
