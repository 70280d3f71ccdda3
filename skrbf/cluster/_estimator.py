"""The HierKMeans estimator."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state

from .._core import parameters as rules
from .._core.block import Array, Block, dense
from .._core.estimator import Estimator, FittedAttribute, row_wise
from .._core.inputs import InputMap
from .._core.nearest import nearest_labels
from .._core.pairwise import Pairwise
from .._core.record import State
from .._core.source import Source
from .._core.validation import check_weights
from .._kernels.pairwise import DISTANCE
from ._fit import (
    Clustering,
    Labelling,
    Settings,
    cluster_block,
    cluster_source,
    label_source,
    leaf_labels,
    source_inertia,
)
from ._linkage import LINKAGES
from ._model import KMeansModel, from_format_1
from ._stream import absorb, matching_order
from ._summaries import Leaves


def _check_centers(name: str, centers: Any, inputs: InputMap, n_clusters: int | None) -> Array:
    """Return a user's centres as a new array in internal coordinates."""
    centers = dense(check_array(centers, accept_sparse=True, input_name=name))
    shape = n_clusters or len(centers), inputs.columns.n_features
    if centers.shape != shape:
        raise ValueError(
            f"{name} has shape {centers.shape}, but there are {shape[0]} clusters and "
            f"{shape[1]} features."
        )
    return inputs.to_internal(centers)


def _weighted(source: Source, sample_weight: Any) -> Source:
    weights = check_weights(sample_weight, source.n_rows, lazy=not source.is_local)
    return source if weights is None else source.replace(weights=weights)


class _Centers(FittedAttribute):
    """The one fitted attribute that can be replaced, as users of KMeans do."""

    def __set__(self, estimator: Any, value: Any) -> None:
        model = estimator._fitted()
        centers = _check_centers(self.name, value, model.inputs, None)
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
        Number of clusters. "auto" takes the best cut of up to `max_clusters`.
    init : {"hierarchical", "random", "k-means++"}, array or callable, \
default="hierarchical"
        The starting centres. An array of shape (n_clusters, n_features) gets plain Lloyd
        iterations. A callable takes ``(X, n_clusters, random_state)``.
    linkage : {"ward", "single", "complete", "centroid", "average"}, default="ward"
        The distance between clusters in the hierarchy.
    max_leaves : int, "auto" or None, default="auto"
        More distinct rows than this are first reduced to as many weighted summaries.
        "auto" is 8 for each cluster and at least 256. None builds the exact hierarchy, in
        quadratic time.
    refine : bool, default=True
        After hierarchical seeding, try merge-and-split moves, and in small clusters moves
        of single rows. Keep those that lower the inertia.
    max_clusters : int, default=128
        The most clusters that ``n_clusters="auto"`` considers.
    n_init : int or "auto", default="auto"
        Number of random starts: "auto" is 1 for "k-means++" and 10 for the others. No
        effect on hierarchical or given centres.
    max_iter : int, default=300
        The most Lloyd iterations in a run.
    tol : float, default=1e-4
        Stop when the squared shares of each cluster's weight that came or went add up to
        at most this. 0 runs until no assignment changes.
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
        Weighted sum of those rows' squared distances to their centres.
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
        Score of the cuts into 1, 2, ... clusters. Only with ``n_clusters="auto"``.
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
        "max_clusters": rules.integer(1),
        "n_init": rules.AUTO | rules.integer(1),
        "max_iter": rules.integer(1),
        "tol": rules.NON_NEGATIVE,
        "random_state": rules.RANDOM_STATE,
        "copy_x": rules.BOOLEAN,
        "algorithm": rules.one_of("lloyd", "elkan"),
    }
    _model_type = KMeansModel

    cluster_centers_ = _Centers(lambda model: model.inputs.to_user(model.centers))
    init_centers_ = FittedAttribute(lambda model: model.inputs.to_user(model.seeds))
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
        init: Any = "hierarchical",
        linkage: str = "ward",
        max_leaves: int | str | None = "auto",
        refine: bool = True,
        max_clusters: int = 128,
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        forgetting_factor: float = 1.0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.linkage = linkage
        self.max_leaves = max_leaves
        self.refine = refine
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

    def _settings(self, inputs: InputMap) -> Settings:
        choose_k = self.n_clusters == "auto"
        n_clusters = int(self.max_clusters if choose_k else self.n_clusters)
        name = self.init if isinstance(self.init, str) else None
        if choose_k and name != "hierarchical":
            raise ValueError("n_clusters='auto' needs init='hierarchical'.")
        if not choose_k and self.max_leaves not in ("auto", None):
            rules.integer(n_clusters).check("max_leaves", self.max_leaves)
        init, n_init = self.init, self.n_init
        if callable(init):

            def init(X: Any, k: int, random_state: Any) -> Array:
                return _check_centers(
                    "init", self.init(inputs.to_user(X), k, random_state), inputs, k
                )

        elif name is None:
            init, n_init = _check_centers("init", init, inputs, n_clusters), 1
        if n_init == "auto":
            n_init = 1 if name == "k-means++" else 10
        return Settings(
            n_clusters=n_clusters,
            linkage=self.linkage,
            max_leaves=self.max_leaves,
            refine=self.refine,
            max_iter=self.max_iter,
            tol=self.tol,
            choose_k=choose_k,
            init=init,
            n_init=int(n_init),
            random_state=None if name == "hierarchical" else check_random_state(self.random_state),
        )

    def _first_rows(self, X: Any, sample_weight: Any) -> tuple[InputMap, Source]:
        inputs, source = InputMap.fit(X, type(self).__name__, self._workers)
        if self.n_clusters != "auto" and source.n_rows < int(self.n_clusters):
            raise ValueError(
                f"n_samples={source.n_rows} should be >= n_clusters={self.n_clusters}."
            )
        return inputs, _weighted(source, sample_weight)

    def _build_model(
        self, inputs: InputMap, source: Source, result: Clustering, rows: Labelling
    ) -> KMeansModel:
        run, seeds, hierarchy = result.run, result.seeds, result.hierarchy
        if run.n_empty:
            warnings.warn(
                f"Number of distinct clusters ({len(seeds) - run.n_empty}) found smaller "
                f"than n_clusters ({len(seeds)}). X may have too few distinct rows.",
                ConvergenceWarning,
                stacklevel=3,
            )
        leaves = rows.leaves
        if hierarchy and leaves is None:
            leaves = leaf_labels(source, hierarchy, self._workers)
        return KMeansModel(
            inputs=inputs,
            centers=run.centers,
            seeds=seeds,
            summary_means=hierarchy.leaves.means if hierarchy else run.centers,
            summary_weights=hierarchy.leaves.weights if hierarchy else run.cluster_weights,
            inertia=float(inputs.to_user(rows.inertia, power=2)),
            inertia_curve=inputs.to_user(run.inertia_curve(rows.inertia), power=2),
            merges=hierarchy.merges if hierarchy else None,
            cut_scores=hierarchy.scores if hierarchy else None,
            labels=rows.labels,
            leaf_labels=leaves,
            dask_chunks=None if source.is_local else np.array(source.X.chunks[0]),
        )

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
        inputs, source = self._first_rows(X, sample_weight)
        result, rows = cluster_source(source, self._settings(inputs), self._workers)
        self._model = self._build_model(inputs, source, result, rows)
        return self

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

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fold a batch into at most `max_leaves` summaries, and cluster those afresh.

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
        old, workers, past = self._model, self._workers, None
        if old is None:
            inputs, source = self._first_rows(X, sample_weight)
        else:
            inputs, source = old.inputs, _weighted(old.inputs.source(X, workers), sample_weight)
            past = Leaves(old.summary_means, old.summary_weights * self.forgetting_factor)
        settings = self._settings(inputs)
        if old is not None and old.merges is None:  # without a hierarchy, go on from the centres
            if self.n_clusters != len(old.centers):
                raise ValueError(
                    f"n_clusters={self.n_clusters!r}, but the model has {len(old.centers)} "
                    "centres and no hierarchy to cut again. Call fit to change their number."
                )
            settings = settings._replace(init=old.centers, n_init=1)
        summaries = absorb(past, source, settings, workers)
        result = cluster_block(Block.of(summaries.means, summaries.weights), settings, workers)
        model = self._build_model(inputs, source, result, Labelling(*result.run.finish()))
        order = slice(None) if old is None else matching_order(model.centers, old.centers)
        labels, inertia = label_source(source, model.centers[order], workers)
        self._model = model.replace(
            centers=model.centers[order],
            seeds=model.seeds[order],
            summary_means=summaries.means,
            summary_weights=summaries.weights,
            labels=labels,
            inertia=inputs.to_user(inertia, power=2),
        )
        return self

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
        table = model.inputs.queries(X, workers)[1]
        return nearest_labels(table, model.centers, workers, label="Predicting")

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
            Euclidean distances, in float64.
        """
        model, workers = self._fitted(), self._workers
        table = model.inputs.queries(X, workers)[1]
        return Pairwise(model.centers, DISTANCE, model.inputs.to_user(1.0))(table, workers)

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
            Minus the weighted sum of squared distances to the nearest centres.
        """
        model, workers = self._fitted(), self._workers
        source = _weighted(model.inputs.source(X, workers), sample_weight)
        return -model.inputs.to_user(source_inertia(source, model.centers, workers), power=2)

    def _from_format_1(self, state: State) -> State:
        if "_unit" in state:
            state["_model"] = from_format_1(state)
        return state
