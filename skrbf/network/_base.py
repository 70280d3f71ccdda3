"""What the RBF classifier and regressor share: parameters, fitted state and hidden layer."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array

from .._core import parameters as rules
from .._core.block import Array, Block, as_matrix, dense, join
from .._core.estimator import Estimator, require_array, row_wise
from .._core.labels import require_length, require_targets
from .._core.source import Source
from .._core.threads import SERIAL
from .._core.validation import check_queries, check_source, check_weights
from ..cluster._linkage import LINKAGES
from ._centers import WIDTH_RULES
from ._examples import Targets, prepare_examples, sample_rows
from ._reservoir import thin
from ._space import Space
from ._train import SMALL_NETWORK, Network, Recipe, Trainer
from ._units import Head, HiddenLayer, Units, forward

_MAX_UNITS = 20_000  # their Gram matrix takes 3 GB
_MIN_KEPT_ROWS = 2048

SHARED_PARAMETERS = """n_centers : int or "auto", default="auto"
        Number of units, at most one for each distinct row. "auto" takes one for each row
        up to `max_centers`, and fewer on very long or very wide data.
    max_centers : int, default=4000
        The cap on "auto". Memory grows with its square, and time with its cube.
    linkage : {"ward", "single", "complete", "centroid", "average"}, default="ward"
        Linkage of the :class:`HierKMeans` that places the centres.
    clusterer : estimator, default=None
        Cloned and fitted on the scaled rows instead. It must set `cluster_centers_`.
    centers : array-like of shape (n_centers, n_features), default=None
        Centres to use instead, in the units of `X`.
    scaling : {"robust", "standard", "minmax"} or None, default="robust"
        "robust" divides each column by a winsorised deviation or a trimmed range,
        whichever validates better.
    metric : {"auto", "euclidean", "diagonal", "full"}, default="auto"
        Whether to learn weights for the scaled columns, or a matrix that mixes them.
        "auto" keeps one only if it validates better.
    basis : {"auto", "gaussian", "exponential"}, default="auto"
        ``exp(-r**2 / (2 * s**2))`` or ``exp(-r / s)``, at distance r for width s.
    width : {"auto", "cluster", "all", "spacing"}, float or array, default="auto"
        "auto" picks one shared width by leave-one-out. The rules give each unit its mean
        distance to its own rows or to all rows, or the distance to the nearest other
        centre. Numbers are in scaled units.
    normalize : bool, default=False
        Divide the activations by their sum.
    alpha : float or "auto", default="auto"
        The ridge, relative to a row of typical weight. 0 gives the pseudo-inverse.
    solver : {"auto", "lbfgs", "gd"} or None, default="auto"
        How centres, widths and weights are refined after least squares. "gd" is the
        report's descent. "auto" runs L-BFGS on at most 128 units, unless their centres or
        widths were given.
    learning_rate : float, default=0.1
        Step size of "gd". It is halved whenever a step would raise the error.
    max_iter : int, default=100
        The most refinement steps.
    error_goal : float, default=0.0
        Refinement stops once `loss_curve_` falls to this.
    early_stopping : bool, default=False
        Hold a fifth of the distinct rows out of L-BFGS, and keep its best step on those.
    stream_memory : int, default=20000
        The most training rows that `partial_fit` keeps to train on. `fit` keeps at most
        two for each unit, or 2,048. With 0 none are kept, and `partial_fit` is refused.
    forgetting_factor : float, default=1.0
        Each `partial_fit` multiplies the weight of all earlier rows by this.
    n_jobs : int, default=None
        Number of threads. None means all the cores that the process may use.
    verbose : bool, default=False
        Show progress bars."""

SHARED_ATTRIBUTES = """n_centers_ : int
        Number of units.
    centers_ : ndarray of shape (`n_centers_`, n_features)
        Their centres, in the units of `X`.
    widths_ : ndarray of shape (`n_centers_`,)
        Their widths, in scaled units.
    basis_ : str
        The basis in use.
    alpha_ : float
        The ridge in use.
    scale_ : ndarray of shape (n_features,)
        What each column is multiplied by.
    metric_ : ndarray of shape (n_features,) or (n_features, n_features)
        The weights or the matrix applied after that.
    coef_ : ndarray of shape (n_outputs, `n_centers_`)
        Output weights.
    intercept_ : ndarray of shape (n_outputs,)
        What the outputs are far from all units.
    loss_curve_ : ndarray of shape (`n_iter_`,)
        Training loss after each refinement step, or of the least-squares solution. It is
        the SSE (of standardised targets, in regression), but log loss for a classifier
        under L-BFGS.
    n_iter_ : int
        Number of refinement steps, or 1 without any.
    n_features_in_ : int
        Number of columns seen during fit.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if `X` had names."""


def _unless_auto(value: Any) -> Any:
    return None if isinstance(value, str) and value == "auto" else value


class RBFNet(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Base of the two networks. Subclasses say what the targets are."""

    _rules: ClassVar = rules.SHARED_RULES | {
        "n_centers": rules.AUTO | rules.integer(1),
        "max_centers": rules.integer(1),
        "linkage": rules.one_of(*LINKAGES),
        "clusterer": rules.NONE | rules.Rule(lambda v: hasattr(v, "fit"), "an estimator"),
        "centers": rules.NONE | rules.ARRAY,
        "scaling": rules.one_of("robust", "standard", "minmax", None),
        "metric": rules.one_of("auto", "euclidean", "diagonal", "full"),
        "basis": rules.one_of("auto", "gaussian", "exponential"),
        "width": rules.one_of("auto", *WIDTH_RULES) | rules.POSITIVE | rules.ARRAY,
        "normalize": rules.BOOLEAN,
        "alpha": rules.AUTO | rules.NON_NEGATIVE,
        "solver": rules.one_of("auto", "lbfgs", "gd", None),
        "learning_rate": rules.POSITIVE,
        "max_iter": rules.integer(1),
        "error_goal": rules.NON_NEGATIVE,
        "early_stopping": rules.BOOLEAN,
        "stream_memory": rules.integer(0),
    }
    _derived: ClassVar[tuple[str, ...]] = ("_space", "_layer", "_head")

    def __init__(
        self,
        n_centers: int | str = "auto",
        *,
        max_centers: int = 4000,
        linkage: str = "ward",
        clusterer: Any = None,
        centers: Any = None,
        scaling: str | None = "robust",
        metric: str = "auto",
        basis: str = "auto",
        width: Any = "auto",
        normalize: bool = False,
        alpha: float | str = "auto",
        solver: str | None = "auto",
        learning_rate: float = 0.1,
        max_iter: int = 100,
        error_goal: float = 0.0,
        early_stopping: bool = False,
        stream_memory: int = 20_000,
        forgetting_factor: float = 1.0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_centers = n_centers
        self.max_centers = max_centers
        self.linkage = linkage
        self.clusterer = clusterer
        self.centers = centers
        self.scaling = scaling
        self.metric = metric
        self.basis = basis
        self.width = width
        self.normalize = normalize
        self.alpha = alpha
        self.solver = solver
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.error_goal = error_goal
        self.early_stopping = early_stopping
        self.stream_memory = stream_memory
        self.forgetting_factor = forgetting_factor
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _recipe(self) -> Recipe:
        values = {name: _unless_auto(getattr(self, name, False)) for name in Recipe._fields}
        values |= {"metric": self.metric, "solver": self.solver}
        if values["per_class"] is None:
            values["per_class"] = self.clusterer is None
        if self.centers is not None:
            centers = dense(check_array(self.centers, accept_sparse=True, input_name="centers"))
            if centers.shape[1] != self.n_features_in_:
                raise ValueError(
                    f"centers has {centers.shape[1]} columns, but X has {self.n_features_in_}."
                )
            values |= {"centers": centers * self._unit, "n_centers": len(centers)}
        if not isinstance(self.width, str):
            widths = values["width"] = np.asarray(self.width, float)
            if widths.ndim > 1 or not ((widths > 0) & (widths < np.inf)).all():
                raise ValueError(f"width must hold positive, finite numbers: {self.width}.")
        return Recipe(**values)

    def _source(self, X: Any, y: Any, sample_weight: Any, *, reset: bool) -> Source:
        require_targets(self, y)
        source = check_source(self, X, self._workers, reset=reset)
        if reset:
            self.__dict__.pop("_kept", None)
        return source.replace(
            weights=check_weights(sample_weight, source.n_rows, lazy=not source.is_local)
        )

    def _with_targets(self, source: Source, y: Any) -> Source:
        require_length(y, source.n_rows)
        return source.replace(y=y)

    def _weigh(self, source: Source, *, by_class: bool) -> tuple[Source, Targets, Any]:
        """Return the source under class weights, its targets, and how to undo both."""
        raise NotImplementedError

    def _stream(self, batch: Source, n_units: int) -> Block:
        """Return the rows kept from before, and those of `batch`, a sample if it is large."""
        if not self.stream_memory or (hasattr(self, "_kept") and not len(self._kept[1])):
            raise ValueError("partial_fit needs stream_memory above 0, from the first fit on.")
        batch, targets, undo = self._weigh(batch, by_class=False)
        rows = undo(sample_rows(batch, targets, n_units, self._workers).block)
        if not hasattr(self, "_kept"):
            return rows
        X, weights, y = self._kept
        return join([Block.of(X, weights * self.forgetting_factor, y), rows])

    def _learn(self, source: Source, *, is_stream: bool) -> Self:
        recipe, workers = self._recipe(), self._workers
        n_units = recipe.n_centers or recipe.max_centers
        stream = self._stream(source, n_units) if is_stream else None
        source, targets, undo = self._weigh(Source.of(stream) if stream else source, by_class=True)
        sample = sample_rows(source, targets, n_units, workers)
        if min(n_units, sample.n_distinct) > _MAX_UNITS:
            raise ValueError(f"A network can have at most {_MAX_UNITS:,} units. Ask for fewer.")
        # L-BFGS would magnify the rounding that differs between BLAS thread counts.
        with (SERIAL if n_units <= SMALL_NETWORK else workers).blas():
            options = recipe.scaling, recipe.metric, self._unit
            examples = prepare_examples(source, sample, targets, *options, workers)
            self._record(Trainer(examples, recipe, workers).train())
        size = min(self.stream_memory, max(2 * self.n_centers_, _MIN_KEPT_ROWS))
        kept = thin(stream, self.stream_memory) if stream else thin(undo(sample.block), size)
        self._kept: tuple[Any, Array, Array] = kept.X, kept.weights, kept.y
        self._restore()
        return self

    def _record(self, network: Network) -> None:
        space, units = network.space, network.units
        self._offset, self._limit = space.offset, space.limit
        self.scale_, self.metric_ = space.scale * self._unit, space.metric
        self._centers, self.widths_, self.basis_, self._normalized = units
        self.n_centers_ = self._n_features_out = len(units.centers)
        self.alpha_ = float(network.alpha)
        self.coef_, self.intercept_ = network.coef.T.copy(), network.intercept
        self.loss_curve_, self.n_iter_ = (np.array(network.loss_curve), len(network.loss_curve))

    def _restore(self) -> None:
        n_units, width = self.n_centers_, self.n_features_in_
        require_array("the centres", self._centers, "f", n_units, width)
        require_array("widths_", self.widths_, "f", n_units)
        require_array("the offsets", self._offset, "f", width)
        require_array("scale_", self.scale_, "f", width)
        require_array("metric_", self.metric_, "f", *[width] * min(self.metric_.ndim, 2))
        require_array("coef_", self.coef_, "f", None, n_units)
        require_array("intercept_", self.intercept_, "f", len(self.coef_))
        X, weights, y = self._kept
        require_array("the kept rows' weights", weights, "f", len(y))
        if X.shape != (len(y), width) or self.widths_.min() <= 0:
            raise ValueError("the kept rows have the wrong shape, or a width is not positive")
        self._kept = as_matrix(X), np.ascontiguousarray(weights, float), y
        self._space = Space(self._offset, self.scale_ / self._unit, self._limit, self.metric_)
        self._layer = HiddenLayer(Units(self._centers, self.widths_, self.basis_, self._normalized))
        self._head = Head(self.coef_, self.intercept_)

    @property
    def centers_(self) -> Array:
        """The units' centres, in the units of `X`."""
        return self._space.inverse(self._centers) / self._unit

    def _forward(self, X: Any, head: Head | None) -> Array:
        workers = self._workers
        return forward(*check_queries(self, X, workers), self._space, self._layer, head, workers)

    @row_wise
    def transform(self, X: Any) -> Array:
        """Return the hidden units' activations.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to transform.

        Returns
        -------
        activations : ndarray of shape (n_samples, `n_centers_`)
            Values from 0 to 1, in float64.
        """
        return self._forward(X, None)
