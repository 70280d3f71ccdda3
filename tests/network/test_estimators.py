import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import datasets
from sklearn.cluster import KMeans, MeanShift
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from skrbf import HierKMeans, RBFNetClassifier, RBFNetRegressor
from skrbf.datasets import load_balance_scale
from tests import oracles
from tests.oracles import T

X, y = datasets.make_moons(1200, noise=0.25, random_state=0)
X, y, Q, truth = X[:600], y[:600], X[600:], y[600:]
WINE = datasets.load_wine(return_X_y=True)
SIZES = [{}, {"n_centers": 12}, {"n_centers": 200}]  # one for each row, refined, and solved


def gaussians(X, model):
    return np.exp(-oracles.distances(X, model.centers_) / (2 * model.widths_**2))


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("rule", ["cluster", "all", "spacing"])
def test_the_reports_recipe_step_by_step(rule, normalize):
    scaled = MinMaxScaler().fit_transform(WINE[0])
    params = {"solver": None, "width": rule, "normalize": normalize, "linkage": "complete"}
    model = RBFNetClassifier.from_report(6, scaling=None, **params).fit(scaled, WINE[1])
    clusters = HierKMeans(6, linkage="complete", refine=False, tol=0).fit(scaled)
    assert_allclose(np.sort(model.centers_, axis=0), np.sort(clusters.cluster_centers_, axis=0))

    apart = oracles.distances(scaled, model.centers_, "euclidean")
    widths = {
        "cluster": [apart[apart.argmin(axis=1) == j, j].mean() for j in range(6)],
        "all": apart.mean(axis=0),
        "spacing": np.sort(oracles.distances(model.centers_, model.centers_, "euclidean"))[:, 1],
    }
    assert_allclose(model.widths_, widths[rule])
    hidden = gaussians(scaled, model)
    hidden /= hidden.sum(axis=1, keepdims=True) if normalize else 1
    assert_allclose(model.transform(scaled), hidden, atol=1e-15)
    assert_allclose(model.output_weights_.T, np.linalg.pinv(hidden) @ np.eye(3)[WINE[1]], atol=1e-8)
    raw = RBFNetClassifier.from_report(6, **params).fit(*WINE)
    assert_allclose(raw.predict_outputs(WINE[0]), hidden @ model.output_weights_.T, atol=1e-8)
    assert_array_equal(raw.predict(WINE[0]), raw.predict_outputs(WINE[0]).argmax(axis=1))


@pytest.mark.parametrize("n_centers", [20, 600])
def test_ridge_is_penalised_by_the_kernel_norm(n_centers):
    model = RBFNetClassifier(
        n_centers, scaling=None, metric="euclidean", basis="gaussian", width=0.2, alpha=0.5
    ).fit(X, y)
    hidden, kernel = gaussians(X, model), gaussians(model.centers_, model)
    slope = (
        hidden.T @ (model.predict_outputs(X) - np.eye(2)[y])
        + 0.5 * kernel @ model.output_weights_.T
    )
    assert_allclose(slope, 0, atol=1e-8)


def test_descent_lowers_the_error_until_its_goal():
    model = RBFNetClassifier.from_report().fit(*WINE)
    assert model.n_iter_ == len(model.loss_curve_) == 300
    assert (np.diff(model.loss_curve_) < 0).all()
    errors = model.predict_outputs(WINE[0]) - np.eye(3)[WINE[1]]
    assert model.loss_curve_[-1] == pytest.approx((errors**2).sum(axis=1).mean())
    assert model.set_params(error_goal=model.loss_curve_[49]).fit(*WINE).n_iter_ == 50


@pytest.mark.parametrize("step", [50, 1e12, 1e300])
def test_too_large_a_step_recovers(step):
    model = RBFNetClassifier.from_report(learning_rate=step, max_iter=20).fit(*WINE)
    assert np.isfinite(model.output_weights_).all()
    assert model.loss_curve_[-1] < model.loss_curve_[0]


@pytest.mark.parametrize("basis", ["gaussian", "exponential"])
@pytest.mark.parametrize("normalize", [False, True])
def test_lbfgs_improves_a_small_network(basis, normalize):
    plain, refined = (
        RBFNetClassifier(4, basis=basis, normalize=normalize, solver=solver).fit(X, y)
        for solver in (None, "lbfgs")
    )
    assert log_loss(truth, refined.predict_proba(Q)) < log_loss(truth, plain.predict_proba(Q))


def test_early_stopping_ends_a_fit_to_noise():
    noise = np.random.default_rng(0).integers(2, size=len(X))
    full, early = (RBFNetClassifier(60, early_stopping=e).fit(X, noise) for e in (False, True))
    assert early.n_iter_ < full.n_iter_


@pytest.mark.parametrize("params", SIZES, ids=str)
def test_accurate_and_calibrated_untuned(params):
    model = RBFNetClassifier(**params).fit(X, y)
    shares = model.predict_proba(Q)
    assert model.score(Q, truth) > 0.93
    assert shares.max(axis=1).mean() == pytest.approx(model.score(Q, truth), abs=0.025)
    assert_allclose(shares[:, 1], special.expit(model.decision_function(Q)))


def test_a_learned_metric_ignores_noise_columns():
    noise = np.random.default_rng(0).normal(size=(1200, 15))
    train, test = np.hstack([X, noise[:600]]), np.hstack([Q, noise[600:]])
    model = RBFNetClassifier().fit(train, y)
    assert model.score(test, truth) > 0.02 + RBFNetClassifier(metric="euclidean").fit(
        train, y
    ).score(test, truth)
    assert RBFNetClassifier(metric="full").fit(train, y).metric_.shape == (17, 17)


def test_balance_scale():
    X, y = load_balance_scale(return_X_y=True)
    order = np.random.default_rng(0).permutation(625)
    assert cross_val_score(RBFNetClassifier(), X[order], y[order]).mean() > 0.95


def test_raw_columns_do_as_well_as_standardised_ones():
    raw = cross_val_score(RBFNetClassifier(), *WINE).mean()
    scaled = cross_val_score(make_pipeline(StandardScaler(), RBFNetClassifier()), *WINE).mean()
    assert raw >= scaled - 0.01 > 0.95


@pytest.mark.parametrize("params", SIZES, ids=str)
@pytest.mark.parametrize("sentinel", [-9999, 1e30])
def test_one_sentinel_costs_under_a_point(params, sentinel):
    spoiled = X.copy()
    spoiled[7, 0] = sentinel
    clean, dirty = (RBFNetClassifier(**params).fit(rows, y) for rows in (X, spoiled))
    assert dirty.score(Q, truth) > clean.score(Q, truth) - 0.01


def test_normalised_units_let_the_nearer_one_decide():
    model = RBFNetClassifier(centers=[[0], [1]], width=0.3, normalize=True, scaling=None)
    model.fit([[0], [0.1], [0.9], [1]], ["a", "a", "b", "b"])
    assert_array_equal(model.predict([[1000], [-1000]]), ["b", "a"])
    assert np.isfinite(model.predict_proba([[1000], [1e140]])).all()


@pytest.mark.parametrize("params", SIZES, ids=str)
def test_far_queries_get_the_class_shares(params):
    model = RBFNetClassifier(**params).fit(*WINE)
    shares = np.bincount(WINE[1]) / 178
    assert_allclose(model.predict_proba(WINE[0][:2] * [[1e3], [-1e100]]), [shares] * 2, atol=1e-6)


@pytest.mark.parametrize("make", [RBFNetClassifier, RBFNetClassifier.from_report])
@pytest.mark.parametrize(
    "params", [{}, {"width": 1e6}, {"n_centers": 500}, {"alpha": 1e-300}], ids=str
)
def test_degenerate_input_has_a_stable_solution(make, params):
    rows = np.column_stack([X[:40], np.full(40, 7.0)]).repeat(3, axis=0)
    rows, labels = np.vstack([rows, [9, 9, 7]]), np.append(y[:40].repeat(3), 2)
    model = make(**params).fit(rows, labels)
    assert model.n_centers_ <= 41
    assert model.widths_.min() > 0
    assert np.isfinite(model.predict_proba(rows + 0.5)).all()
    if "width" not in params:
        assert model.predict([[9, 9, 7]]) == 2


@pytest.mark.parametrize("clusterer", [KMeans(12, random_state=0), MeanShift(bandwidth=0.5)])
def test_any_clusterer_can_supply_centres(clusterer):
    model = RBFNetClassifier(clusterer=clusterer).fit(X, y)
    assert not hasattr(clusterer, "cluster_centers_")
    assert model.score(Q, truth) > 0.9


def test_clusterer_parameters_reach_a_grid_search():
    grid = {"clusterer__n_clusters": [1, 9], "per_class": [False]}
    search = GridSearchCV(RBFNetClassifier(clusterer=HierKMeans()), grid).fit(X, y)
    assert search.best_estimator_.n_centers_ == 9


def test_given_centres_stay_where_they_are():
    assert_allclose(RBFNetClassifier(centers=X[:9]).fit(X, y).centers_, X[:9])


def test_class_weights_equal_row_weights():
    by_class = RBFNetClassifier(class_weight={1: 4}).fit(X, y)
    by_row = RBFNetClassifier().fit(X, y, sample_weight=1 + 3 * y)
    assert_array_equal(by_class.predict_proba(Q), by_row.predict_proba(Q))
    assert by_class.predict(Q).mean() > RBFNetClassifier().fit(X, y).predict(Q).mean()


def test_the_hidden_layer_is_a_pipeline_step():
    model = make_pipeline(RBFNetClassifier(10), LogisticRegression()).fit(X, y)
    assert model.score(Q, truth) > 0.92


@pytest.mark.parametrize(
    ("n_rows", "params"),
    [(500, {}), (500, {"n_centers": 12}), (60_000, {"n_centers": 150, "solver": None}), (3500, {})],
    ids=str,
)
def test_invariance(n_rows, params):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n_rows, 5)) * 32).round() * (rng.random((n_rows, 5)) < 0.7)
    y = (X[:, 0] * X[:, 1] > rng.normal(size=n_rows) * 99) + (X[:, 2] > 20) * 1
    counts, order = rng.integers(4, size=n_rows), rng.permutation(n_rows)
    Q, model = X[:300] + 0.5, RBFNetClassifier(**params)
    expected = model.fit(X, y, counts).predict_proba(Q)
    repeated = (a[order].repeat(counts[order], axis=0) for a in (X, y))
    for shares in (
        model.fit(*repeated).predict_proba(Q),
        model.fit(X + T, y, counts).predict_proba(Q + T),
        model.fit(X, 2 - y, counts).predict_proba(Q)[:, ::-1],
        model.fit(sparse.csr_array(X), y, counts).predict_proba(sparse.csr_array(Q)),
        model.set_params(n_jobs=1).fit(X, y, counts).predict_proba(Q),
    ):
        assert_allclose(shares, expected, atol=1e-6 if n_rows == 500 else 1e-3)


def test_a_class_of_one_row_survives_sampling():
    X = np.random.default_rng(0).normal(size=(200_000, 2))
    y = np.append(2, X[1:, 0] > 0)
    assert RBFNetClassifier(20, solver=None).fit(X, y).output_weights_[2].any()


@pytest.mark.parametrize("params", SIZES, ids=str)
def test_regression(params):
    targets = np.column_stack([1e6 * np.sin(2 * X[:, 0]) + T, X[:, 1] ** 2])
    model = RBFNetRegressor(**params).fit(X[:500], targets[:500])
    assert model.score(X[500:], targets[500:]) > (0.99 if params.get("n_centers") == 12 else 0.9999)
    assert_allclose(model.predict([[1e9, 0]]), [targets[:500].mean(axis=0)])


def test_a_stream_with_late_classes_and_bounded_memory():
    X, y = datasets.make_blobs(6000, 4, centers=6, random_state=0)
    model = RBFNetClassifier(30, stream_memory=600)
    for label in [5, 3, 4, 0, 1, 2]:
        model.partial_fit(X[y == label], y[y == label])
    assert model.score(X, y) > RBFNetClassifier(30).fit(X, y).score(X, y) - 0.015
    assert len(model._model.kept.weights) == 600
    assert_allclose(np.exp(model.logit_intercept_), 1 / 6, atol=0.05)


def test_a_stream_continues_a_fit_and_can_forget():
    for factor, expected in ((1.0, truth), (0.01, 1 - truth)):
        model = RBFNetClassifier(20, forgetting_factor=factor).fit(X, y)
        assert model.partial_fit(Q[:150], 1 - truth[:150]).score(Q, expected) > 0.85
    stream = RBFNetRegressor().fit(X[:300], X[:300, 0]).partial_fit(X[300:], X[300:, 0])
    assert_allclose(stream.predict(Q), RBFNetRegressor().fit(X, X[:, 0]).predict(Q))


def test_without_stream_memory_no_rows_are_kept():
    model = RBFNetClassifier(8, stream_memory=0).fit(X, y)
    assert not len(model._model.kept.weights)
    with pytest.raises(ValueError, match="stream_memory"):
        model.partial_fit(X, y)


@pytest.mark.parametrize("n_levels", [2, 3, 10, 40])
def test_one_categorical_column(n_levels):
    rng = np.random.default_rng(0)
    levels = rng.integers(n_levels, size=2000)
    chances = np.where(np.arange(n_levels) % 2, 0.9, 0.1)
    one_hot = np.eye(n_levels)
    model = RBFNetClassifier().fit(one_hot[levels], rng.random(2000) < chances[levels])
    errors = model.predict_proba(one_hot)[:, 1] - chances
    assert np.abs(errors).mean() < 0.05


def test_a_few_rows_repeated_often_are_learned():
    bits = np.random.default_rng(0).integers(2, size=(2000, 4))
    parity = bits.sum(axis=1) % 2
    shares = RBFNetClassifier().fit(bits, parity).predict_proba(bits)
    assert shares[np.arange(2000), parity].min() > 0.99
    column = np.tile([0, 1, 2], 300)[:, None]
    model = RBFNetRegressor().fit(column, 10.0 * (column[:, 0] == 1))
    assert_allclose(model.predict([[0], [1], [2]]), [0, 10, 0], atol=0.01)


def test_repeats_of_noise_are_not_learned():
    rng = np.random.default_rng(0)
    cells = rng.integers(5, size=(1000, 3))
    model = RBFNetRegressor().fit(cells, rng.normal(size=1000))
    assert model.predict(cells).std() < 0.2  # the cells' means spread by 0.35
