import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs

from skrbf import HierKMeans, KNNClassifier, RBFNetClassifier, RBFNetRegressor, plot

X, y = make_blobs(300, centers=3, random_state=1)
FRAME = pd.DataFrame(X, columns=["$a_$", "b"])  # not a valid formula


@pytest.fixture
def ax():
    ax = Figure().subplots()
    yield ax
    ax.figure.draw_without_rendering()


def test_clusters(ax):
    model = HierKMeans(3).fit(FRAME)
    display = plot.ClusterDisplay.from_estimator(model, FRAME, features=(1, 0), ax=ax)
    assert_array_equal(display.centers_.get_offsets(), model.cluster_centers_[:, ::-1])
    assert ax.get_ylabel() == "$a_$"


def test_the_cut_crosses_k_branches(ax):
    model = HierKMeans(3).fit(X)
    height = plot.DendrogramDisplay.from_estimator(model, ax=ax).cut_.get_ydata()[0]
    assert (model.linkage_matrix_[:, 2] > height).sum() == 2


@pytest.mark.parametrize("model", [HierKMeans("auto"), KNNClassifier("auto")], ids=repr)
def test_scores(ax, model):
    display = plot.KScoreDisplay.from_estimator(model.fit(X, y), ax=ax)
    assert display.choice_.get_xdata()[0] == np.argmax(display.line_.get_ydata().round(12)) + 1
    with pytest.raises(ValueError, match="'auto'"):
        plot.KScoreDisplay.from_estimator(HierKMeans().fit(X), ax=ax)


def test_loss_curves_share_a_legend(ax):
    model = RBFNetClassifier(4).fit(X, y)
    display = plot.LossCurveDisplay.from_estimator(model, name="_$x_$", ax=ax)
    plot.LossCurveDisplay.from_estimator(HierKMeans().fit(X), ax=ax)
    assert_array_equal(display.line_.get_ydata(), model.loss_curve_)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_$x_$", "HierKMeans"]


@pytest.mark.parametrize("kind", [RBFNetClassifier, RBFNetRegressor])
def test_outlines_lie_one_width_from_their_centres(ax, kind):
    model = kind(5, metric="full", basis="gaussian").fit(FRAME, y)
    display = plot.UnitsDisplay.from_estimator(model, FRAME, y, ax=ax)
    outline = pd.DataFrame(display.outlines_[2].get_xydata(), columns=FRAME.columns)
    assert_allclose(model.transform(outline)[:, 2], np.exp(-0.5))
