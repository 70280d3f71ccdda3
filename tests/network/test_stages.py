"""Each stage of a fit, against finite differences or a slow way to the same result."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.datasets import make_blobs

from skrbf import RBFNetClassifier, RBFNetRegressor
from skrbf._core.block import Block
from skrbf._core.threads import SERIAL
from skrbf.network._calibration import Term, fit_logits
from skrbf.network._descent import LogLoss, half_squared_error, loss_and_gradient
from skrbf.network._examples import arrange, first_readings
from skrbf.network._geometry import Geometry
from skrbf.network._layer import Head, HiddenLayer
from skrbf.network._likelihoods import GaussianLikelihood, Sites
from skrbf.network._region_solver import RegionSolver
from skrbf.network._regions import cut_regions
from skrbf.network._solvers import (
    KernelSolver,
    LowRankSolver,
    Problem,
    RidgeSolver,
    precision_for,
)
from skrbf.network._space import LEVEL_GAP
from skrbf.network._steps import Step, Steps
from skrbf.network._units import BASES, Radial, Units
from skrbf.network._warps import fit_curves, join_curves

RNG = np.random.default_rng(0)
POINTS = np.column_stack([RNG.normal(size=(40, 2)), RNG.integers(3, size=40) * LEVEL_GAP])
ROWS = Block.of(POINTS, RNG.random(40) + 0.5, targets=np.eye(2)[RNG.integers(2, size=40)])


def units_at(centers, widths=1.0, basis="mixed", normalize=False, caps=(0.7,)):
    widths, caps = np.resize(widths, len(centers)), np.array(caps)
    return Units(
        centers=centers, widths=widths, caps=caps, basis=basis, cusp=0.3, normalize=normalize
    )


@pytest.mark.parametrize("marker", [-9999, 1e30])
@pytest.mark.parametrize("count", [1, 200])
def test_no_sentinel_flattens_a_column(marker, count):
    curves = fit_curves(np.sort(np.append(np.linspace(0, 1, 800), np.full(count, marker))))
    bulk = curves.heights[1:] if marker < 0 else curves.heights[:-1]
    assert np.ptp(bulk) > np.ptp(curves.heights) / 2


def test_ranks_ignore_noise_around_common_values():
    curves = fit_curves(np.sort(np.repeat([0, 1e-8, 1, 1 + 1e-8, 2, 3], 100)))
    assert np.diff(curves.ranks)[[0, 2]].max() < 1e-5


def test_ranks_leave_room_for_the_tail_of_a_column_of_zeros():
    curves = fit_curves(np.append(np.zeros(5000), np.arange(1.0, 101)))
    assert np.ptp(curves.ranks[1:]) > 0.4


def test_a_warp_follows_its_curves_with_few_knots_and_inverts():
    curves = fit_curves(np.sort(RNG.lognormal(size=5000)))
    warp, scaled = join_curves([curves], [curves.bends()]), np.append(curves.knots, 1e6)[:, None]
    smooth, ranks = warp(scaled)
    assert len(warp.knots) < 140
    assert_allclose(smooth[:-1, 0], curves.heights, atol=0.02)
    assert_allclose(ranks[:, 0], np.append(curves.ranks, curves.ranks[-1]), atol=0.01)
    assert_allclose(warp.inverse(smooth), scaled, atol=1e-9)


def test_readings_are_grouped_unless_their_targets_differ():
    things = RNG.normal(size=(400, 6))
    points, targets = (
        np.tile(things, (3, 1)) + 0.01 * RNG.normal(size=(1200, 6)),
        np.tile(things[:, :1], (3, 1)),
    )
    first = first_readings(Block.of(points, targets=targets), 6, SERIAL)
    assert np.mean(first == np.arange(1200) % 400) > 0.98
    first = first_readings(Block.of(points, targets=np.arange(1200.0)[:, None]), 6, SERIAL)
    assert_array_equal(first, np.arange(1200))


def test_scored_rows_favour_a_rare_class_and_stand_for_all():
    is_rare = np.arange(30_000) < 100
    rows = Block.of(np.zeros((30_000, 1)), targets=1.0 * is_rare[:, None])
    scored = arrange(rows, np.where(is_rare, 100.0, 1.0)).scored
    assert scored.targets.sum() > 90
    assert np.average(scored.targets[:, 0], weights=scored.weights) == pytest.approx(
        1 / 300, rel=0.1
    )


@pytest.mark.parametrize("basis", BASES)
def test_the_likelihoods_slopes_match_finite_differences(basis):
    points = np.column_stack([POINTS[:, :2], RNG.random((40, 2)), POINTS[:, 2]])
    steps = Steps([Step(ranked=1, start=0, stop=1)], np.ones(1), 1.0 * (points[:, 3:4] > 0.5))
    geometry, batch = Geometry(points, 2, 2, steps, "full", basis), np.arange(40)
    rows = ROWS._replace(targets=RNG.normal(size=(40, 1)))
    vector = geometry.start + RNG.normal(size=len(geometry.start)) / 5

    def log_likelihood(vector):
        covariance, y = (
            geometry.kernel(vector, batch)[0] + np.diag(0.1 / rows.weights),
            rows.targets[:, 0],
        )
        return (
            -(40 * np.log(y @ np.linalg.solve(covariance, y)) + np.linalg.slogdet(covariance)[1])
            / 2
        )

    kernel, *sources = geometry.kernel(vector, batch)
    by_exponent = GaussianLikelihood(rows, kernel, batch).slopes(kernel, batch, np.log([0.1]))[0]
    slopes, is_free = (
        geometry.slopes(vector, batch, *sources, by_exponent),
        geometry.learning_rates > 0,
    )
    assert_allclose(
        slopes[is_free], approx_fprime(vector, log_likelihood, 1e-6)[is_free], atol=1e-3
    )


def test_sites_without_doubt_are_a_newton_step_of_logistic_regression():
    log_odds, labels = np.array([-2.0, 0.5]), np.array([1.0, 0.0])
    sites = Sites.of(
        np.column_stack([1 - labels, labels]), np.outer(log_odds, [-0.5, 0.5]), np.zeros(2)
    )
    curvature = expit(log_odds) * expit(-log_odds)
    assert_allclose(np.diff(sites.logits)[:, 0], log_odds + (labels - expit(log_odds)) / curvature)
    assert_allclose(sites.precisions, 2 * curvature)


@pytest.mark.parametrize("widths", [None, 1.0, np.linspace(1, 2, 6)], ids=["rows", "kernel", "any"])
def test_holding_out_equals_refitting(widths):
    def solve(rows):
        units = units_at(rows.X) if widths is None else units_at(POINTS[:6], widths)
        solver = (
            KernelSolver(units, SERIAL) if widths is None else RidgeSolver(rows.X, units, SERIAL)
        )
        return units, solver.solve([Problem(rows.targets, 0.3 / rows.weights)])[0]

    for row, output in enumerate(solve(ROWS)[1].hold_out(10).outputs, start=30):
        units, solution = solve(ROWS.take(np.arange(40) != row))
        assert_allclose(units(POINTS[[row]]) @ solution.coef, [output])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_regions_come_close_to_the_exact_solution_and_never_jump(dtype):
    points = RNG.uniform(-3, 3, size=(1500, 2))
    problem = Problem(np.sin(4 * points[:, :1]) * np.cos(4 * points[:, 1:]), np.full(1500, 1e-3))
    units = units_at(points, 0.4, caps=())
    regions = cut_regions(Radial(points[:64], units.caps)(points), 300, 64, SERIAL)
    shared = LowRankSolver(points, units.take(slice(64)), dtype, SERIAL)
    solution = RegionSolver(shared, units, regions, 200).solve([problem])[0]
    exact = KernelSolver(units, SERIAL).solve([problem])[0]
    line = np.linspace([-2.5, -2], [2.5, 2.7], 20_000)
    layer = HiddenLayer(units=units, regions=regions)
    outputs = Head(layer, solution.coef.T, np.zeros(1))(line)
    assert len(layer.spans) >= 8
    assert np.std(outputs - units(line) @ exact.coef) < 0.02
    assert np.abs(np.diff(outputs[:, 0])).max() < 0.005
    assert np.std(solution.hold_out(200).outputs - exact.hold_out(200).outputs) < 0.04
    assert_allclose(layer.activations(line[::99]) @ solution.coef, outputs[::99], atol=1e-9)


@pytest.mark.parametrize(("frequency", "has_regions"), [(1, False), (14, True)])
def test_many_rows_get_regions_only_if_more_than_noise_is_left(frequency, has_regions):
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, size=(13_000, 2))
    truth = np.sin(frequency * X).prod(axis=1)
    model = RBFNetRegressor().fit(X[:12_000], (truth + 0.1 * rng.normal(size=13_000))[:12_000])
    assert (model.n_centers_ > 512) == has_regions
    assert model.score(X[12_000:], truth[12_000:]) > 0.9
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X[:9]), model.predict(X[:9]))
    errors = np.abs(model.predict(X[12_000:]) - truth[12_000:] - 0.1 * rng.normal(size=1000))
    assert 0.85 < np.mean(errors < 1.645 * model.predict(X[12_000:], return_std=True)[1]) < 0.95


def test_float32_is_used_only_where_the_noise_hides_its_rounding():
    assert precision_for(np.full(5000, 1e-3), 2400) is np.float32
    assert precision_for(np.full(5000, 1e-5), 2400) is np.float64
    assert precision_for(np.append(np.ones(5000), 1e-7), 2400) is np.float64


def test_targets_without_noise_are_fitted_beyond_float32():
    X = RNG.uniform(-1, 1, size=(5000, 2))
    y = np.sin(2 * X).sum(axis=1)
    errors = RBFNetRegressor().fit(X[:4000], y[:4000]).predict(X[4000:]) - y[4000:]
    assert np.median(np.abs(errors)) < 1e-4


AWKWARD = {
    "flags": lambda n: RNG.integers(2, size=(n, 16)),
    "a line": lambda n: RNG.normal(size=(n, 1)),
    "a dense core": lambda n: RNG.normal(size=(n, 3)) * RNG.choice([1e-4, 1], (n, 1), p=[0.9, 0.1]),
    "far groups": lambda n: RNG.normal(size=(n, 3)) + 1e3 * np.eye(3)[RNG.integers(3, size=n)],
    "many columns": lambda n: RNG.normal(size=(n, 220)),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_regions_cover_any_rows_with_few_units(kind):
    X = AWKWARD[kind](4300)
    y = np.sin(X[:, 0]) + 0.02 * RNG.normal(size=4300) * np.sin(X[:, 0]).std()
    model = RBFNetRegressor().fit(X[:4000], y[:4000])
    assert 3000 < model.n_centers_ <= 5 * 4000
    assert model.score(X[4000:], y[4000:]) > 0.9
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(model.predict(X[-300:])[-3:], [loaded.predict([x])[0] for x in X[-3:]])


def test_more_rows_keep_helping():
    X = RNG.uniform(-3, 3, size=(14_000, 3))
    y = np.sin(3 * X).prod(axis=1)
    few, many = (RBFNetRegressor().fit(X[:n], y[:n]) for n in (4000, 12_000))
    assert many.n_centers_ > 12_000
    assert 1 - many.score(X[-2000:], y[-2000:]) < (1 - few.score(X[-2000:], y[-2000:])) / 2
    assert_allclose(
        many.transform(X[:9]) @ many.output_weights_[0] + many.intercept_,
        many.predict(X[:9]),
        atol=1e-7,
    )
    assert RBFNetClassifier(max_centers=100).fit(X[:4000], y[:4000] > 0).n_centers_ == 100


def test_units_do_not_widen_as_rows_fill_separate_classes():
    X, blobs = make_blobs(24_000, 11, centers=12, cluster_std=2.6, random_state=0)
    few, many = (RBFNetClassifier().fit(X[:n], blobs[:n] % 3) for n in (2000, 24_000))
    assert many.widths_[0] < 1.6 * few.widths_[0]


def test_calibration_recovers_a_factor_and_a_bias():
    scores = RNG.normal(size=20_000)
    labels = RNG.random(20_000) < expit(3 * scores - 1)
    scored = Block.of(scores[:, None], targets=np.eye(2)[labels * 1])
    term = Term(np.outer(scores, [-0.5, 0.5]), usual=1.0, doubt=5.0)
    factors, biases = fit_logits([term], np.zeros((20_000, 2)), np.ones((20_000, 1)), scored, 1.0)
    assert_allclose([*factors, *np.diff(biases)], [3, -1], atol=0.1)


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("row_loss", [half_squared_error, LogLoss(np.log([0.3, 0.7]))])
def test_refinements_gradients_match_finite_differences(basis, normalize, row_loss):
    def evaluate(point):
        smooth, log_widths, coef = np.split(point, [10, 15])
        centers = np.column_stack([smooth.reshape(5, 2), POINTS[:5, 2]])
        units = units_at(centers, np.exp(log_widths), basis, normalize)
        return loss_and_gradient(ROWS, units, coef.reshape(5, 2), row_loss)

    point = np.random.default_rng(1).normal(size=25) / 2
    gradient = evaluate(point)
    slope = np.concatenate([gradient.centers.ravel(), gradient.log_widths, gradient.coef.ravel()])
    assert_allclose(slope, approx_fprime(point, lambda p: evaluate(p).loss), atol=1e-5)
