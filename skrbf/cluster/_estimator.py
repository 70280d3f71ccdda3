"""The HierKMeans estimator."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state

from .._core import parameters as rules
from .._core.block import Array, Block, dense
from .._core.estimator import Estimator, fitting, require_array, row_wise
from .._core.nearest import nearest_labels
from .._core.pairwise import Pairwise
from .._core.source import Source
from .._core.validation import check_queries, check_source, check_weights
from .._kernels.pairwise import DISTANCE
from ._fit import Clustering, Settings, cluster_block, cluster_source, label_source, leaf_labels
from ._linkage import LINKAGES
from ._stream import absorb, matching_order
from ._summaries import Leaves


class HierKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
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
        The centres, in float64.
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

    def _check_centers(self, centers: Any, n_clusters: int) -> Array:
        centers = dense(check_array(centers, accept_sparse=True, input_name="init"))
        if centers.shape != (n_clusters, self.n_features_in_):
            raise ValueError(
                f"init has shape {centers.shape}, but there are {n_clusters} clusters and "
                f"{self.n_features_in_} features."
            )
        return centers * self._unit

    def _settings(self) -> Settings:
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
                return self._check_centers(self.init(X / self._unit, k, random_state), k)

        elif name is None:
            init, n_init = self._check_centers(init, n_clusters), 1
        if n_init == "auto":
            n_init = 1 if name == "k-means++" else 10
        return Settings(
            n_clusters,
            self.linkage,
            self.max_leaves,
            self.refine,
            self.max_iter,
            self.tol,
            choose_k,
            init,
            int(n_init),
            None if name == "hierarchical" else check_random_state(self.random_state),
        )

    def _source(self, X: Any, sample_weight: Any, *, reset: bool) -> Source:
        if reset:
            self._forget()
        source = check_source(self, X, self._workers, reset=reset)
        if reset and self.n_clusters != "auto" and source.n_rows < int(self.n_clusters):
            raise ValueError(
                f"n_samples={source.n_rows} should be >= n_clusters={self.n_clusters}."
            )
        weights = check_weights(sample_weight, source.n_rows, lazy=not source.is_local)
        return source if weights is None else source.replace(weights=weights)

    def _in_user_units(self, squared: Any) -> Any:
        with np.errstate(over="ignore"):
            return squared / self._unit / self._unit

    def _record(
        self, source: Source, result: Clustering, inertia: float, leaves: Any = None
    ) -> None:
        run, seeds, hierarchy = result
        self.cluster_centers_ = run.centers / self._unit
        self.init_centers_ = seeds / self._unit
        self.n_clusters_ = self._n_features_out = len(seeds)
        self.inertia_curve_ = self._in_user_units(run.inertia_curve(inertia))
        self.n_iter_ = len(run.gains)
        if hierarchy is not None:
            self.linkage_matrix_ = hierarchy.merges
            self.linkage_matrix_[:, 2] /= self._unit
            self.leaf_labels_ = (
                leaf_labels(source, hierarchy, self._workers) if leaves is None else leaves
            )
            if hierarchy.scores is not None:
                self.cut_scores_ = hierarchy.scores
        if run.n_empty:
            warnings.warn(
                f"Number of distinct clusters ({len(seeds) - run.n_empty}) found smaller "
                f"than n_clusters ({len(seeds)}). X may have too few distinct rows.",
                ConvergenceWarning,
                stacklevel=4,
            )

    @fitting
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
        source = self._source(X, sample_weight, reset=True)
        result, rows = cluster_source(source, self._settings(), self._workers)
        self._record(source, result, rows.inertia, rows.leaves)
        self.labels_ = rows.labels
        self.inertia_ = float(self.inertia_curve_[-1])
        run, _, hierarchy = result
        summaries = hierarchy.leaves if hierarchy else (run.centers, run.cluster_weights)
        self._summaries = tuple(summaries)
        return self

    @fitting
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
        reset, workers = not self.__sklearn_is_fitted__(), self._workers
        source = self._source(X, sample_weight, reset=reset)
        settings, past, previous = self._settings(), None, None
        if not reset:
            means, weights = self._summaries
            past, previous = (Leaves(means, weights * self.forgetting_factor), self._centers())
            if not hasattr(self, "linkage_matrix_"):
                settings = settings._replace(init=previous, n_init=1, choose_k=False)
        self._summaries = tuple(absorb(past, source, settings, workers))
        result = cluster_block(Block.of(*self._summaries), settings, workers)
        self._record(source, result, result.run.finish()[1])
        if previous is not None:
            order = matching_order(result.run.centers, previous)
            self.cluster_centers_ = self.cluster_centers_[order]
            self.init_centers_ = self.init_centers_[order]
        self.labels_, inertia = label_source(source, self._centers(), workers)
        self.inertia_ = self._in_user_units(inertia)
        return self

    def _centers(self) -> Array:
        return self.cluster_centers_ * self._unit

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
        workers = self._workers
        table = check_queries(self, X, workers)[1]
        return nearest_labels(table, self._centers(), workers, label="Predicting")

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
        workers = self._workers
        table = check_queries(self, X, workers)[1]
        return Pairwise(self._centers(), DISTANCE, 1 / self._unit)(table, workers)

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
        self._require_fitted()
        source = self._source(X, sample_weight, reset=False)
        return -self._in_user_units(label_source(source, self._centers(), self._workers)[1])

    def _restore(self) -> None:
        shape = self.n_clusters_, self.n_features_in_
        require_array("cluster_centers_", self.cluster_centers_, "f", *shape)
        means, weights = self._summaries
        require_array("the summaries", means, "f", None, self.n_features_in_)
        require_array("the summaries' weights", weights, "f", len(means))
