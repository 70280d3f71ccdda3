"""What the RBF classifier and regressor share: parameters, fitted state and hidden layer."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array

from .._core import parameters as rules
from .._core.block import Array, Block, dense, join
from .._core.estimator import Estimator, FittedAttribute, row_wise
from .._core.inputs import InputMap
from .._core.labels import require_targets
from .._core.limits import serial_blas
from .._core.record import State
from .._core.source import Source
from .._core.validation import check_weights
from ..cluster import LINKAGES
from ._centers import WIDTH_RULES
from ._examples import Targets, prepare_examples, sample_rows
from ._model import NetworkModel, from_format_1
from ._reservoir import thin
from ._train import Recipe, Trainer
from ._units import Head, forward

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


class RBFNet(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[NetworkModel]):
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
    _model_type = NetworkModel

    n_centers_ = FittedAttribute(lambda model: len(model.centers))
    centers_ = FittedAttribute(lambda m: m.inputs.to_user(m.space.inverse(m.centers)))
    widths_ = FittedAttribute("widths")
    basis_ = FittedAttribute("basis")
    alpha_ = FittedAttribute("alpha")
    scale_ = FittedAttribute(lambda model: model.inputs.to_internal(model.scale))
    metric_ = FittedAttribute("metric")
    coef_ = FittedAttribute("coef")
    intercept_ = FittedAttribute("intercept")
    loss_curve_ = FittedAttribute("loss_curve")
    n_iter_ = FittedAttribute(lambda model: len(model.loss_curve))
    n_features_in_ = FittedAttribute("inputs.columns.n_features")
    feature_names_in_ = FittedAttribute("inputs.columns.names")
    _n_features_out = FittedAttribute(lambda model: len(model.centers))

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

    def _recipe(self, inputs: InputMap) -> Recipe:
        values = {name: _unless_auto(getattr(self, name, False)) for name in Recipe._fields}
        values |= {"metric": self.metric, "solver": self.solver}
        if values["per_class"] is None:
            values["per_class"] = self.clusterer is None
        if self.centers is not None:
            centers = dense(check_array(self.centers, accept_sparse=True, input_name="centers"))
            if centers.shape[1] != inputs.columns.n_features:
                raise ValueError(
                    f"centers has {centers.shape[1]} columns, not {inputs.columns.n_features}."
                )
            values |= {"centers": inputs.to_internal(centers), "n_centers": len(centers)}
        if not isinstance(self.width, str):
            widths = values["width"] = np.asarray(self.width, float)
            if widths.ndim > 1 or not ((widths > 0) & (widths < np.inf)).all():
                raise ValueError(f"width must hold positive, finite numbers: {self.width}.")
        return Recipe(**values)

    def _source(
        self, old: NetworkModel | None, X: Any, y: Any, sample_weight: Any
    ) -> tuple[InputMap, Source]:
        self._check_parameters()
        require_targets(self, y)
        if old is None:
            inputs, source = InputMap.fit(X, type(self).__name__, self._workers)
        else:
            inputs, source = old.inputs, old.inputs.source(X, self._workers)
        weights = check_weights(sample_weight, source.n_rows, lazy=not source.is_local)
        return inputs, source.replace(weights=weights)

    def _weigh(self, source: Source, classes: Any, by_class: bool) -> tuple[Source, Targets, Any]:
        """Return the source under class weights, its targets, and how to undo both."""
        raise NotImplementedError

    def _stream(self, past: Block | None, batch: Source, classes: Any, n_units: int) -> Block:
        """Return the rows kept from before, and those of `batch`, a sample if it is large."""
        if not self.stream_memory or (past and not len(past.weights)):
            raise ValueError("partial_fit needs stream_memory above 0, from the first fit on.")
        batch, targets, undo = self._weigh(batch, classes, False)
        rows = undo(sample_rows(batch, targets, n_units, self._workers).block)
        if past is None:
            return rows
        return join([past._replace(weights=past.weights * self.forgetting_factor), rows])

    def _learn(
        self,
        inputs: InputMap,
        source: Source,
        past: Block | None,
        is_stream: bool,
        classes: Array | None = None,
        is_flat: bool = False,
    ) -> Self:
        recipe, workers = self._recipe(inputs), self._workers
        n_units = recipe.n_centers or recipe.max_centers
        stream = self._stream(past, source, classes, n_units) if is_stream else None
        source, targets, undo = self._weigh(Source.of(stream) if stream else source, classes, True)
        sample = sample_rows(source, targets, n_units, workers)
        if min(n_units, sample.n_distinct) > _MAX_UNITS:
            raise ValueError(f"A network can have at most {_MAX_UNITS:,} units. Ask for fewer.")
        with serial_blas():
            options = recipe.scaling, recipe.metric, inputs.scale
            examples = prepare_examples(source, sample, targets, *options, workers)
            network = Trainer(examples, recipe, workers).train()
        space, units = network.space, network.units
        size = min(self.stream_memory, max(2 * len(units.centers), _MIN_KEPT_ROWS))
        kept = thin(stream, self.stream_memory) if stream else thin(undo(sample.block), size)
        self._model = NetworkModel(
            inputs=inputs,
            offset=space.offset,
            scale=space.scale,
            limit=space.limit,
            metric=space.metric,
            centers=units.centers,
            widths=units.widths,
            basis=units.basis,
            normalize=units.normalize,
            alpha=float(network.alpha),
            coef=network.coef.T.copy(),
            intercept=network.intercept,
            logit_coef=network.logits[0].T.copy() if network.logits else None,
            logit_intercept=network.logits[1] if network.logits else None,
            loss_curve=np.array(network.loss_curve),
            classes=classes,
            is_flat=is_flat,
            kept_rows=kept.X,
            kept_weights=kept.weights,
            kept_targets=kept.targets if classes is None else kept.codes,
        )
        return self

    def _from_format_1(self, state: State) -> State:
        if "_unit" in state:
            state["_model"] = from_format_1(state, type(self).__name__)
        return state

    def _forward(self, model: NetworkModel, X: Any, head: Head | None) -> Array:
        workers = self._workers
        return forward(*model.inputs.queries(X, workers), model.space, model.layer, head, workers)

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
        return self._forward(self._fitted(), X, None)
