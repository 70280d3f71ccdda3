"""The KNNClassifier estimator."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, MultiOutputMixin

from .._core import parameters as rules
from .._core.block import Array, as_matrix
from .._core.estimator import fitting, require_array, row_wise
from .._core.labels import (
    as_labels,
    class_weights,
    encode,
    extend_classes,
    require_length,
    require_targets,
)
from .._core.validation import check_weights, is_dask
from .._kernels.heap import Found
from ._index import Batch, Index
from ._metrics import is_rooted, kernel_kind, resolve_metric
from ._search import NeighborSearch
from ._voting import NO_ROWS, Ballot, as_found, gather_voters, leave_one_out


class KNNClassifier(ClassifierMixin, MultiOutputMixin, NeighborSearch):
    """Classify by a vote among the exact nearest training rows.

    A drop-in for :class:`sklearn.neighbors.KNeighborsClassifier`. Rows tied at the k-th
    distance share the places left, and a tied vote goes to the class with the nearest
    member, so no prediction depends on the order of the rows.

    Parameters
    ----------
    n_neighbors : int or "auto", default=5
        Number of neighbours. "auto" takes the best k up to `max_neighbors` by
        leave-one-out accuracy, on at most 5,000 distinct rows.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        How a neighbour's distance counts. A callable maps an array of distances to an
        array of weights, and uses scikit-learn's search.
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
        Asks for a tree (used up to 16 columns) or a full scan. It never changes a result.
    leaf_size : int, default=30
        Affects only the metrics that scikit-learn searches.
    p : float, default=2
        Power of the Minkowski metric.
    metric : str or callable, default="minkowski"
        Any metric of :class:`~sklearn.neighbors.NearestNeighbors`. Euclidean, squared
        Euclidean, Manhattan and cosine run on compiled kernels.
    metric_params : dict, default=None
        Further arguments for the metric.
    class_weight : dict or "balanced", default=None
        Multiplies each class's votes. "balanced" gives all classes equal total weight.
    max_neighbors : int, default=30
        The largest k that ``n_neighbors="auto"`` tries.
    window : int, default=None
        Keep only this many of the most recent rows.
    forgetting_factor : float, default=1.0
        Each `partial_fit` multiplies the votes of all earlier rows by this.
    n_jobs : int, default=None
        Number of threads. None means all the cores that the process may use.
    verbose : bool, default=False
        Show a progress bar during long searches.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
        The class labels.
    n_neighbors_ : int
        The number of neighbours in use.
    loo_scores_ : ndarray of shape (n_tried,)
        Leave-one-out accuracy for k = 1, 2, ... Only with ``n_neighbors="auto"``.
    effective_metric_ : str or callable
        The metric, under its plainest name.
    effective_metric_params_ : dict
        Its remaining arguments.
    n_samples_fit_ : int
        Number of training rows held.
    outputs_2d_ : bool
        Whether `y` had several columns.
    n_features_in_ : int
        Number of columns seen during fit.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names.

    Examples
    --------
    >>> from skrbf import KNNClassifier
    >>> knn = KNNClassifier(n_neighbors=1).fit([[-1], [1], [5]], ["a", "b", "b"])
    >>> knn.predict_proba([[0], [4]])
    array([[0.5, 0.5],
           [0. , 1. ]])
    """

    _rules: ClassVar = rules.SHARED_RULES | {
        "n_neighbors": rules.integer(1) | rules.AUTO,
        "weights": rules.one_of("uniform", "distance", None) | rules.CALLABLE,
        "algorithm": rules.one_of("auto", "kd_tree", "ball_tree", "brute"),
        "leaf_size": rules.integer(1),
        "p": rules.ABOVE_ZERO | rules.NONE,
        "metric": rules.instance(str, "a string") | rules.CALLABLE,
        "metric_params": rules.NONE | rules.instance(dict, "a dict"),
        "class_weight": rules.CLASS_WEIGHT,
        "max_neighbors": rules.integer(1),
        "window": rules.NONE | rules.integer(1),
    }
    _derived = ("_index", "_foreign", "_voters")

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        class_weight: Any = None,
        max_neighbors: int = 30,
        window: int | None = None,
        forgetting_factor: float = 1.0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.class_weight = class_weight
        self.max_neighbors = max_neighbors
        self.window = window
        self.forgetting_factor = forgetting_factor
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(self, X: Any, y: Any, vote_weight: Any = None) -> Self:
        """Store a copy of the training rows, and index it.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, or their distances if ``metric="precomputed"``.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Class labels.
        vote_weight : array-like of shape (n_samples,), default=None
            Multiplies each row's vote. Unlike a repeat, a heavy row still takes only one
            of the k places. Rows of weight 0 are never neighbours.

        Returns
        -------
        self : KNNClassifier
            The fitted classifier.
        """
        return self._learn(X, y, vote_weight, None, reset=True)

    @fitting
    def partial_fit(self, X: Any, y: Any, classes: Any = None, vote_weight: Any = None) -> Self:
        """Add rows. The result equals `fit` on all the rows so far.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            More training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels.
        classes : array-like, or a list of them for several outputs, default=None
            All labels that will occur. Without it, classes are added as they arrive.
        vote_weight : array-like of shape (n_samples,), default=None
            As in `fit`.

        Returns
        -------
        self : KNNClassifier
            The updated classifier.
        """
        if self.metric == "precomputed":
            raise ValueError("partial_fit needs rows, not metric='precomputed'.")
        reset = not self.__sklearn_is_fitted__()
        return self._learn(X, y, vote_weight, classes, reset=reset)

    def _learn(self, X: Any, y: Any, weights: Any, classes: Any, *, reset: bool) -> Self:
        require_targets(self, y)
        if reset:
            self._forget()
            resolved = resolve_metric(self.metric, self.p, self.metric_params)
            self.effective_metric_, self.effective_metric_params_ = resolved
            self._kind = None if callable(self.weights) else kernel_kind(*resolved)
            self._index = Index(self._kind, self.algorithm)
        X = self._own_copy(X.compute() if is_dask(X) else X, reset=reset)
        codes = self._encode(y, X.shape[0], classes, reset=reset)
        weights = check_weights(weights, X.shape[0], "vote_weight")
        weights = np.ones(X.shape[0]) if weights is None else np.array(weights)
        if self.forgetting_factor < 1:
            self._index = self._index.revised(
                lambda old: old._replace(weights=old.weights * self.forgetting_factor)
            )
        batch = Batch(X, codes, weights)
        self._index = self._index.extended(batch, self.window, self._workers)
        self.n_samples_fit_ = self._index.n_rows
        self._prepare()
        if self.n_neighbors == "auto":
            max_k = max(min(self.max_neighbors, self._index.n_voters - 1), 1)
            self.loo_scores_ = leave_one_out(
                self._index, self._foreign, self._ballot(), max_k, self._workers
            )
            self.n_neighbors_ = int(self.loo_scores_.round(12).argmax()) + 1
        else:
            self.n_neighbors_ = int(self.n_neighbors)
            if self.class_weight is not None:
                self._ballot()  # bad class weights fail now, not at the first prediction
        return self

    @property
    def _classes(self) -> list[Array]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _encode(self, y: Any, n_rows: int, declared: Any, *, reset: bool) -> Array:
        """Update the classes, and return the codes of `y`, a column for each output."""
        labels = as_labels(y, multi_output=True)
        require_length(labels, n_rows)
        columns = labels.reshape(n_rows, -1).T
        known: list[Any] = [None] * len(columns) if reset else self._classes
        if len(known) != len(columns):
            raise ValueError(f"y has {len(columns)} outputs, but it had {len(known)}.")
        if labels.ndim == 1 or declared is None:
            declared = [declared] * len(columns)
        classes, codes = [], np.empty((n_rows, len(columns)), np.int32)
        for output, column in enumerate(columns):
            seen, local = encode(column)
            classes.append(extend_classes(known[output], seen, declared[output]))
            has_all = len(seen) == len(classes[output])
            codes[:, output] = local if has_all else classes[output].searchsorted(seen)[local]
        if not reset and list(map(len, known)) != list(map(len, classes)):
            moves = [new.searchsorted(old) for new, old in zip(classes, known, strict=True)]

            def renumber(old: Batch) -> Batch:
                moved = [move[column] for move, column in zip(moves, old.codes.T, strict=True)]
                return old._replace(codes=np.array(moved, np.int32).T)

            self._index = self._index.revised(renumber)
        self.outputs_2d_ = labels.ndim == 2
        self.classes_: Any = classes if self.outputs_2d_ else classes[0]
        return codes

    def _prepare(self) -> None:
        super()._prepare()
        self._voters: list[Any] = []  # filled on first use, so a batch costs only its size

    def _ballot(self) -> Ballot:
        if not self._voters:
            classes = self._classes
            self._voters[:] = gather_voters(
                self._index,
                [len(labels) for labels in classes],
                lambda at, totals: class_weights(self.class_weight, classes[at], totals),
            )
        rooted = self._kind is not None and is_rooted(self.effective_metric_)
        return Ballot(self._voters, self.weights, rooted)

    def _poll(self, X: Any, winners_only: bool) -> list[Array]:
        """Return for each output the class probabilities, or just the winners' codes."""
        k, ballot = self._check_k(None, X is None), self._ballot()
        if self._foreign or callable(self.weights):
            shares = ballot.by_row().vote(as_found(*self.kneighbors(X)), k)
            return [each.argmax(axis=1) for each in shares] if winners_only else shares
        queries, table = self._queries(X)
        results = [
            np.empty(table.n_rows, np.intp)
            if winners_only
            else np.empty((table.n_rows, len(voters.priors)))
            for voters in ballot.voters
        ]

        def count(found: Found, rows: Array) -> None:
            shares = ballot.vote(found, k, rows if X is None else NO_ROWS)
            for result, each in zip(results, shares, strict=True):
                result[rows] = each.argmax(axis=1) if winners_only else each

        self._index.search(queries, table, k + (X is None), count, self._workers)
        return results

    @row_wise
    def predict(self, X: Any) -> Array:
        """Predict the class with the most votes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            Query rows. None predicts each training row from all the others.

        Returns
        -------
        y : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            Class labels.
        """
        labels = list(map(np.ndarray.take, self._classes, self._poll(X, True)))
        return np.column_stack(labels) if self.outputs_2d_ else labels[0]

    @row_wise
    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the votes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features), or None
            As in `predict`.

        Returns
        -------
        p : ndarray of shape (n_queries, n_classes), or a list of them for several outputs
            Probabilities, in the order of `classes_`.
        """
        shares = self._poll(X, False)
        return shares if self.outputs_2d_ else shares[0]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self.__sklearn_is_fitted__():
            state["_rows"] = tuple(self._index.batch())
        return state

    def _restore(self) -> None:
        X, codes, weights = self.__dict__.pop("_rows")
        n_rows, n_classes = self.n_samples_fit_, list(map(len, self._classes))
        require_array("the label codes", codes, "i", n_rows, len(n_classes))
        require_array("the vote weights", weights, "f", n_rows)
        if (codes < 0).any() or (codes >= n_classes).any() or weights.min() < 0:
            raise ValueError("label codes or vote weights are out of range")
        if X.shape != (n_rows, self.n_features_in_):
            raise ValueError(f"the training rows have shape {X.shape}")
        if self._kind is not None:
            X = as_matrix(X)
            values = X.data if sparse.issparse(X) else X.ravel()
            require_array("the training rows", values, "f", None)
        batch = Batch(X, codes.astype(np.int32), np.array(weights, float))
        self._index = Index(self._kind, self.algorithm).extended(batch, None, self._workers)
        self._prepare()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.positive_only = tags.input_tags.pairwise
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags
