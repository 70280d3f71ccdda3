"""What the RBF classifier and regressor share: parameters, fitted state and hidden layer."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._core import parameters as rules
from .._core.block import Array, Block, Matrix, join
from .._core.estimator import Estimator, FittedAttribute, row_wise
from .._core.labels import require_targets
from .._core.limits import serial_blas
from .._core.record import State
from .._core.source import Source
from .._core.validation import check_weights
from ..cluster import LINKAGES
from ._budget import sample_rows
from ._centers import WIDTH_RULES
from ._model import KeptRows, NetworkModel, from_format_1
from ._plan import Plan, make_plan
from ._reading import TableMap
from ._reservoir import thin
from ._tasks import Task
from ._train import train
from ._units import BASES

_MIN_KEPT_ROWS = 2048

Undo = Callable[[Block], Block]

SHARED_PARAMETERS = """n_centers : int or "auto", default="auto"
        Number of units, at most one for each distinct row. "auto" puts a centre at every
        row, as far as `max_centers` allows. With `centers` or a `clusterer`, a number must
        agree with theirs.
    max_centers : int, default=1000000
        The cap on "auto". Past 3,000 rows, the rows are fitted in overlapping regions, with up
        to five units for each row, or with 512 in all if those explain as much. If the cap is too
        low for regions, at most 4,000 units sit at cluster centres. A sample of a sixth of the
        cap, and at least 40,000 rows, stands in for more.
    linkage : {"ward", "single", "complete", "centroid", "average"}, default="ward"
        Linkage of the :class:`HierKMeans` that places fewer units than rows.
    clusterer : estimator, default=None
        Cloned and fitted on the rows' coordinates instead. It must set `cluster_centers_`.
    centers : array-like of shape (n_centers, n_features), default=None
        Centres to use instead, written like the rows of `X`. Not with a `clusterer`.
    categorical_features : array-like of {bool, int, str}, "from_dtype" or None, \
default="from_dtype"
        Columns to take as unordered categories whatever they hold, as in
        :class:`MixedEncoder`.
    scaling : {"robust", "standard", "minmax"} or None, default="robust"
        "robust" maps each numeric column through a rising curve that is straight among its
        usual values and draws outliers in. The others are linear.
    metric : {"auto", "euclidean", "diagonal", "full"}, default="auto"
        Whether to learn a weight for each column, or also a matrix that mixes the numeric
        ones. "auto" learns the matrix up to 200 numeric columns. Up to 2,048 it learns weights
        for the columns and then for their principal axes, and drops the slightest axes.
        If the centres, basis, width and solver are left to the network too, it also
        measures distance in each column's ranks.
    basis : {"auto", "gaussian", "exponential", "mixed"}, default="auto"
        ``exp(-r**2 / (2 * s**2))`` or ``exp(-r / s)``, at distance r for width s. "auto" is
        "mixed", which multiplies the first by a learned power of the second.
    width : {"auto", "cluster", "all", "spacing"}, float or array, default="auto"
        "auto" learns one shared width. The rules give each unit its mean distance to its own
        rows or to all rows, or the distance to the nearest other centre. Numbers are
        distances between scaled rows.
    normalize : bool, default=False
        Divide the activations by their sum.
    alpha : float, array of shape (n_targets,) or "auto", default="auto"
        The ridge, relative to a row of typical weight. 0 gives the pseudo-inverse. Only the
        regressor takes an array.
    solver : {"auto", "lbfgs", "gd"} or None, default="auto"
        How centres, widths and weights are refined after least squares. "gd" is plain
        gradient descent. "auto" runs L-BFGS on units that the network has clustered and sized
        itself, with fewer steps above 128 units and none from 1,280.
    learning_rate : float, default=0.1
        Step size of "gd" alone. It is halved whenever a step would raise the error.
    max_iter : int, default=100
        The most refinement steps, where there is refinement.
    error_goal : float, default=0.0
        Refinement stops once `loss_curve_` falls to this.
    early_stopping : bool, default=False
        For L-BFGS alone: hold out a fifth of the distinct rows, and keep the best step on those.
    stream_memory : int, default=20000
        The most training rows that `partial_fit` keeps to train on. `fit` keeps at most
        two for each unit, or 2,048. With 0 none are kept, and `partial_fit` is refused.
    forgetting_factor : float, default=1.0
        Each `partial_fit` multiplies the weight of all earlier rows by this.
    n_jobs : int, default=None
        Number of threads. None means all the cores that the process may use.
    verbose : bool, default=False
        Show progress bars."""

SHARED_ATTRIBUTES = """feature_importances_ : ndarray of shape (n_features,)
        How far the predictions move when each column is swapped between training rows, as
        shares that add up to 1. Computed on first use.
    n_centers_ : int
        Number of units.
    centers_ : ndarray of shape (`n_centers_`, n_features)
        Their centres, written like the rows of `X`: as objects if it has text or dates.
    widths_ : ndarray of shape (`n_centers_`,)
        Their widths, as distances between scaled rows.
    basis_ : str
        The basis in use.
    alpha_ : float, or ndarray of shape (n_targets,) if the targets' ridges differ
        The ridge in use.
    scale_ : ndarray of shape (n_features,)
        What each numeric column is multiplied by, among its usual values. 0 for the others.
    metric_ : ndarray of shape (n_features,) or (n_features, n_features)
        The weights or the matrix applied after that.
    output_weights_ : ndarray of shape (n_outputs, `n_centers_`)
        The least-squares weights from the activations to the outputs.
    intercept_ : ndarray of shape (n_outputs,)
        What the outputs are far from all units.
    learning_curve_ : ndarray of shape (n_rounds + 1,)
        The loss before the distance is learned, and after each round of ten steps: the log
        loss, or the squared error of standardised targets. It is measured on a few hundred
        neighbouring rows, each predicted from the others. Empty if there is nothing to learn.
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


class RBFNet(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[NetworkModel]):
    """Base of the two networks. Subclasses say what the targets are."""

    _rules: ClassVar = rules.SHARED_RULES | {
        "n_centers": rules.AUTO | rules.integer(1),
        "max_centers": rules.integer(1),
        "linkage": rules.one_of(*LINKAGES),
        "clusterer": rules.NONE | rules.Rule(lambda v: hasattr(v, "fit"), "an estimator"),
        "centers": rules.NONE | rules.ARRAY,
        "categorical_features": rules.one_of("from_dtype", None) | rules.ARRAY,
        "scaling": rules.one_of("robust", "standard", "minmax", None),
        "metric": rules.one_of("auto", "euclidean", "diagonal", "full"),
        "basis": rules.one_of("auto", *BASES),
        "width": rules.one_of("auto", *WIDTH_RULES) | rules.POSITIVE | rules.ARRAY,
        "normalize": rules.BOOLEAN,
        "alpha": rules.AUTO | rules.NON_NEGATIVE | rules.ARRAY,
        "solver": rules.one_of("auto", "lbfgs", "gd", None),
        "learning_rate": rules.POSITIVE,
        "max_iter": rules.integer(1),
        "error_goal": rules.NON_NEGATIVE,
        "early_stopping": rules.BOOLEAN,
        "stream_memory": rules.integer(0),
    }
    _model_type = NetworkModel

    feature_importances_ = FittedAttribute("importances")
    n_centers_ = FittedAttribute("layer.n_units")
    centers_ = FittedAttribute("centers")
    widths_ = FittedAttribute(lambda model: model.layer.units.widths[model.layer.unit_centers])
    basis_ = FittedAttribute("layer.units.basis")
    alpha_ = FittedAttribute("alpha")
    scale_ = FittedAttribute(lambda m: m.space.by_column(m.inputs.to_internal(m.space.scale), 0.0))
    metric_ = FittedAttribute(lambda model: model.space.by_column(model.space.square_metric, 1.0))
    output_weights_ = FittedAttribute("coef")
    intercept_ = FittedAttribute("intercept")
    learning_curve_ = FittedAttribute("learning_curve")
    loss_curve_ = FittedAttribute("loss_curve")
    n_iter_ = FittedAttribute(lambda model: len(model.loss_curve))
    n_features_in_ = FittedAttribute("inputs.columns.n_features")
    feature_names_in_ = FittedAttribute("inputs.columns.names")
    _n_features_out = FittedAttribute("layer.n_units")

    def __init__(
        self,
        n_centers: int | str = "auto",
        *,
        max_centers: int = 1_000_000,
        linkage: str = "ward",
        clusterer: Any = None,
        centers: Any = None,
        categorical_features: Any = "from_dtype",
        scaling: str | None = "robust",
        metric: str = "auto",
        basis: str = "auto",
        width: Any = "auto",
        normalize: bool = False,
        alpha: Any = "auto",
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
        self.categorical_features = categorical_features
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

    @property
    def coef_(self) -> Array:
        """Absent, since scikit-learn's selectors would read it as weights of the columns."""
        raise AttributeError("The weights of a network's units are in output_weights_.")

    def _read(
        self, old: NetworkModel | None, X: Any, y: Any, sample_weight: Any
    ) -> tuple[TableMap, Source]:
        """Check the parameters, and return the input map and the weighted rows."""
        self._check_parameters()
        require_targets(self, y)
        named, workers = self.categorical_features, self._workers
        if old is None:
            inputs, source = TableMap.fit_table(
                X, named, sample_weight, type(self).__name__, workers
            )
        else:
            inputs, source = old.inputs.extended(X, named, workers)
        weights = check_weights(sample_weight, source.n_rows, lazy=not source.is_local)
        return inputs, source.replace(weights=weights)

    def _plan(self, inputs: TableMap) -> Plan:
        centers = None
        if self.centers is not None:
            try:
                centers = inputs.unnamed.cells(self.centers, self._workers)
            except ValueError as error:
                raise ValueError(f"centers must be written like the rows of X: {error}") from error
        return make_plan(dict(vars(self)), centers)

    def _task(
        self, source: Source, classes: Any, *, weigh_classes: bool
    ) -> tuple[Task, Source, Undo]:
        """Return the task, the source under class weights, and the way back from its sample."""
        raise NotImplementedError

    def _with_past(self, past: Block | None, batch: Source, classes: Any, plan: Plan) -> Block:
        """Return the rows kept from before, and those of `batch`, a sample if it is large."""
        if not self.stream_memory or (past and not len(past.weights)):
            raise ValueError("partial_fit needs stream_memory above 0, from the first fit on.")
        task, batch, undo = self._task(batch, classes, weigh_classes=False)
        rows = undo(sample_rows(batch, task, plan, self._workers).block)
        if past is None:
            return rows
        return join([past._replace(weights=past.weights * self.forgetting_factor), rows])

    def _learn(
        self,
        inputs: TableMap,
        source: Source,
        *,
        is_stream: bool,
        past: Block | None,
        classes: Array | None = None,
        is_flat: bool = False,
    ) -> Self:
        plan, workers = self._plan(inputs), self._workers
        stream = self._with_past(past, source, classes, plan) if is_stream else None
        task, source, undo = self._task(
            Source.of(stream) if stream else source, classes, weigh_classes=True
        )
        sample = sample_rows(source, task, plan, workers)
        with serial_blas():
            network = train(sample, inputs, task, plan, workers)
        size = min(self.stream_memory, max(2 * network.layer.n_units, _MIN_KEPT_ROWS))
        kept = thin(stream, self.stream_memory) if stream else thin(undo(sample.block), size)
        self._model = NetworkModel(
            inputs=inputs,
            space=network.space,
            layer=network.layer,
            alpha=network.alpha if np.ptp(network.alpha) else float(network.alpha[0]),
            learning_curve=network.learning_curve,
            loss_curve=np.array(network.loss_curve),
            kept=KeptRows(
                cells=kept.X,
                weights=kept.weights,
                codes=kept.codes,
                targets=kept.targets,
                variances=kept.variances,
            ),
            classes=classes,
            is_flat=is_flat,
            **network.outputs._asdict(),
        )
        return self

    def _from_format_1(self, state: State) -> State:
        if "_unit" in state:
            state["_model"] = from_format_1(state, type(self).__name__)
        return state

    @row_wise
    def transform(self, X: Any) -> Matrix:
        """Return the hidden units' activations.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array} of shape (n_samples, n_features)
            Rows to transform.

        Returns
        -------
        activations : ndarray of shape (n_samples, `n_centers_`)
            Values from 0 to 1, in float64. A network with regions returns a CSR array, since
            each row reaches few of its units.
        """
        model = self._fitted()
        return model.apply(model.layer.activations, X, self._workers)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
