from itertools import pairwise

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, make_blobs
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skrbf import HierKMeans, KNNClassifier, MixedEncoder, RBFNetClassifier, RBFNetRegressor, plot

X, y = make_blobs(300, centers=3, random_state=1)
FRAME = pd.DataFrame(X, columns=["$a_$", "b"])  # not a valid formula
RAW = pd.DataFrame(
    {
        "$a_$": X[:, 0],
        "spent": [f"${100 * (group + 1) + row % 2}.50" for row, group in enumerate(y)],
        "plan": np.array(["$x_$", "family", "solo"])[y],
        "joined": np.array(["2020-01-31", "2022-06-30", "2024-12-31"])[y],
        "age": np.where(y == 2, np.nan, 30 + X[:, 1]),
    }
)
TEXTS = [f"{topic} note{row % 7}" for row in range(20) for topic in ("cat dog", "bond rate")]


@pytest.fixture
def ax():
    ax = Figure().subplots()
    yield ax
    ax.figure.draw_without_rendering()


@pytest.fixture(scope="module")
def segments():
    return make_pipeline(MixedEncoder(), HierKMeans(3)).fit(RAW)


@pytest.fixture(scope="module")
def raw_network():
    return RBFNetClassifier(6).fit(RAW, RAW["plan"])


def places(artist):
    return np.asarray(artist.get_offsets())


def agreement(display, labels):
    """The share of the drawn rows whose nearest one in the picture has their label."""
    return np.mean(KNNClassifier(1).fit(places(display.points_), labels).predict(None) == labels)


def test_clusters(ax):
    model = HierKMeans(3).fit(FRAME)
    display = plot.ClusterDisplay.from_estimator(model, FRAME, features=(1, 0), ax=ax)
    assert_array_equal(display.centers_.get_offsets(), model.cluster_centers_[:, ::-1])
    assert ax.get_ylabel() == "$a_$"


def test_a_pipeline_is_drawn_in_the_units_of_its_table(ax):
    model = make_pipeline(StandardScaler(), "passthrough", HierKMeans(3)).fit(FRAME)
    display = plot.ClusterDisplay.from_estimator(model, FRAME, ax=ax)
    assert_array_equal(places(display.points_), X)
    assert_allclose(places(display.centers_), FRAME.groupby(model.predict(FRAME)).mean())


def test_centres_stay_among_their_rows_if_a_step_has_no_inverse(ax):
    scaler = make_column_transformer((StandardScaler(), ["$a_$", "b"]))
    model = make_pipeline(scaler, HierKMeans(3)).fit(FRAME)
    display = plot.ClusterDisplay.from_estimator(model, FRAME, features=["$a_$", "b"], ax=ax)
    centers = pd.DataFrame(places(display.centers_), columns=FRAME.columns)
    assert_array_equal(model.predict(centers), [0, 1, 2])


def test_the_axes_name_the_components_and_their_columns(ax):
    iris = load_iris(as_frame=True).data
    model = HierKMeans(3).fit(iris)
    display = plot.ClusterDisplay.from_estimator(model, iris, ax=ax)
    assert ax.get_xlabel().startswith("Principal component 1 of the rows (92%)\n+ petal length")
    centers = PCA(2).fit(iris.values).transform(model.cluster_centers_)
    assert_allclose(places(display.centers_), centers, atol=1e-9)


def test_embeddings_that_a_plane_would_mix_up_get_a_map(ax):
    rows, _ = make_blobs(160, 64, centers=16, cluster_std=4, random_state=0)
    model = HierKMeans(16, metric="cosine").fit(rows)
    flat = plot.ClusterDisplay.from_estimator(model, rows, projection="pca", ax=ax)
    chosen = plot.ClusterDisplay.from_estimator(model, rows, ax=ax)
    assert agreement(flat, model.labels_) < 0.8 < 0.95 < agreement(chosen, model.labels_)
    assert ax.get_xlabel() == "t-SNE 1 of the rows"


def test_a_transformer_as_the_projection(ax, segments):
    projection = PCA(3)
    plot.ClusterDisplay.from_estimator(segments, RAW, projection=projection, ax=ax)
    assert ax.get_ylabel() == "PCA 2 of the rows"
    assert not hasattr(projection, "components_")


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, pl.from_pandas, pa.table, np.asarray, lambda frame: frame.values.tolist()],
    ids=["pandas", "polars", "arrow", "array", "list"],
)
def test_raw_tables_of_any_library(ax, segments, convert):
    table = convert(RAW)
    display = plot.ClusterDisplay.from_estimator(segments, table, features=(0, 1), ax=ax)
    assert_allclose(sorted(places(display.centers_)[:, 1]), [101, 201, 301], atol=0.2)
    assert agreement(plot.ClusterDisplay.from_estimator(segments, table, ax=ax), y) == 1
    few = plot.ClusterDisplay.from_estimator(segments, table, subsample=50, ax=ax)
    assert len(places(few.points_)) == 50
    assert plot.ClusterProfileDisplay.from_estimator(segments, table, ax=ax).means_.shape[1] == 4


@pytest.mark.parametrize("convert", [np.asarray, sparse.coo_matrix, da.from_array])
@pytest.mark.parametrize("n_columns", [1, 2, 5])
def test_large_data_is_sampled(ax, convert, n_columns):
    rows = convert(make_blobs(300, n_columns, random_state=1)[0])
    model = HierKMeans(3).fit(rows)
    display = plot.ClusterDisplay.from_estimator(model, rows, subsample=50, ax=ax)
    assert places(display.points_).shape == (50, 2)
    assert np.isfinite(places(display.centers_)).all()


def test_texts(ax):
    model = make_pipeline(TfidfVectorizer(), HierKMeans(2, metric="cosine")).fit(TEXTS)
    display = plot.ClusterDisplay.from_estimator(model, TEXTS, ax=ax)
    assert agreement(display, model.predict(TEXTS)) == 1
    profile = plot.ClusterProfileDisplay.from_estimator(model, TEXTS, max_lines=1, ax=ax)
    assert profile.names_ == ["bond"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["age"]}, "two columns"),
        ({"features": ["age", "height"]}, "height"),
        ({"features": ["age", "plan"]}, "must hold numbers"),
        ({"features": [0, 1], "projection": "pca"}, "not both"),
        ({"projection": "umap"}, "projection must be"),
        ({"subsample": 0}, "subsample must be"),
    ],
)
def test_unusable_options_are_named(ax, segments, options, message):
    with pytest.raises(ValueError, match=message):
        plot.ClusterDisplay.from_estimator(segments, RAW, ax=ax, **options)


def test_the_cut_crosses_k_branches(ax):
    model = HierKMeans(3).fit(X)
    height = plot.DendrogramDisplay.from_estimator(model, ax=ax).cut_.get_ydata()[0]
    assert (model.linkage_matrix_[:, 2] > height).sum() == 2


def test_the_dendrogram_has_the_colours_of_the_clusters(ax):
    rows, _ = make_blobs(60, centers=12, cluster_std=0.01, random_state=0)
    model = HierKMeans(12).fit(rows)
    colors = plot.ClusterDisplay.from_estimator(model, rows, ax=ax).points_.get_facecolors()
    by_leaf = dict(zip(model.leaf_labels_, map(to_hex, colors), strict=True))
    tree = plot.DendrogramDisplay.from_estimator(model, truncate_mode=None, ax=ax).tree_
    assert tree["leaves_color_list"] == [by_leaf[leaf] for leaf in tree["leaves"]]
    assert len(set(by_leaf.values())) == 12


def test_the_profile_is_in_the_units_of_the_table(ax):
    display = plot.ClusterProfileDisplay.from_predictions(y, RAW, features=RAW.columns, ax=ax)
    lines = {
        name: [text.get_text() for text in texts]
        for name, texts in zip(display.names_, display.texts_, strict=True)
    }
    assert lines["spent"] == ["$101", "$201", "$301", "$201"]
    assert lines["plan = $x_$"] == ["100%", "0%", "0%", "33%"]
    assert lines["joined"][:3] == ["2020-01-31", "2022-06-30", "2024-12-31"]
    assert (lines["age"][2], lines["age is missing"][2]) == ("-", "100%")
    means = [*RAW["$a_$"].groupby(y).mean(), X[:, 0].mean()]
    assert_allclose(display.means_[0], means)
    assert_allclose(display.image_.get_array()[0], (means - means[-1]) / X[:, 0].std())


def test_each_cluster_picks_what_sets_it_apart(ax):
    rows = np.random.default_rng(0).normal(size=(300, 30))
    rows[np.arange(300), 5 + 10 * y] += 3 + 20 * y
    names = np.array(["$a_$", "b", "c"])[y]
    display = plot.ClusterProfileDisplay.from_predictions(
        names, rows, clusters=["c", "$a_$"], max_lines=2, ax=ax
    )
    assert display.names_ == ["Feature 25", "Feature 5"]
    with pytest.raises(ValueError, match="clusters must be"):
        plot.ClusterProfileDisplay.from_predictions(names, rows, clusters=["d"], ax=ax)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_flags_are_profiled_as_shares(ax, convert):
    display = plot.ClusterProfileDisplay.from_predictions(y, convert(y[:, None] == 1), ax=ax)
    assert [text.get_text() for text in display.texts_[0]] == ["0%", "100%", "0%", "33%"]


def test_a_new_figure_has_room_for_the_numbers():
    pyplot.switch_backend("agg")
    display = plot.ClusterProfileDisplay.from_predictions(np.arange(300) % 12, RAW)
    display.figure_.draw_without_rendering()
    pyplot.close(display.figure_)
    for texts in display.texts_:
        boxes = [text.get_window_extent() for text in texts]
        assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_the_profile_reads_codes_as_the_encoder_does(ax):
    table = pd.DataFrame({"store": 7 + y})
    model = make_pipeline(MixedEncoder(categorical_features=["store"]), HierKMeans(3)).fit(table)
    display = plot.ClusterProfileDisplay.from_estimator(model, table, ax=ax)
    assert sorted(display.names_) == ["store = 7", "store = 8", "store = 9"]


@pytest.mark.parametrize("model", [HierKMeans("auto"), KNNClassifier("auto")], ids=repr)
def test_scores(ax, model):
    display = plot.KScoreDisplay.from_estimator(make_pipeline(model).fit(X, y), ax=ax)
    assert display.choice_.get_xdata()[0] == np.argmax(display.line_.get_ydata().round(12)) + 1
    with pytest.raises(ValueError, match="'auto'"):
        plot.KScoreDisplay.from_estimator(HierKMeans().fit(X), ax=ax)


@pytest.mark.parametrize("kind", [RBFNetClassifier, RBFNetRegressor])
def test_the_default_networks_curve_shows_its_learning(ax, kind):
    rows = np.random.default_rng(0).normal(size=(400, 8))
    model = kind().fit(rows, 1.0 * (rows[:, 0] * rows[:, 1] > 0))
    curve = plot.LossCurveDisplay.from_estimator(model, ax=ax).line_.get_ydata()
    assert_array_equal(curve, model.learning_curve_)
    assert len(curve) == 5
    assert curve[-1] < curve[0] / 1.5


def test_loss_curves_share_a_legend(ax):
    model = RBFNetClassifier(4).fit(X, y)
    display = plot.LossCurveDisplay.from_estimator(model, name="_$x_$", ax=ax)
    plot.LossCurveDisplay.from_estimator(HierKMeans().fit(X), ax=ax)
    assert_array_equal(display.line_.get_ydata(), model.loss_curve_)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_$x_$", "HierKMeans"]


@pytest.mark.parametrize("kind", [RBFNetClassifier, RBFNetRegressor])
def test_outlines_lie_one_width_from_their_centres(ax, kind):
    model = make_pipeline(StandardScaler(), kind(5, metric="full", basis="gaussian")).fit(FRAME, y)
    display = plot.UnitsDisplay.from_estimator(model, FRAME, y, ax=ax)
    outline = pd.DataFrame(display.outlines_[2].get_xydata(), columns=FRAME.columns)
    assert_allclose(model.transform(outline)[:, 2], np.exp(-0.5))


@pytest.mark.parametrize("features", [None, ["$a_$", "spent"]])
def test_rows_lie_on_the_colour_of_their_predicted_class(ax, raw_network, features):
    display = plot.UnitsDisplay.from_estimator(
        raw_network, RAW, RAW["plan"], features=features, ax=ax
    )
    regions, points = display.regions_, places(display.points_)
    at = regions.xx1[:, 0].searchsorted(points[:, 1]), regions.xx0[0].searchsorted(points[:, 0])
    assert_allclose(
        regions.surface_.to_rgba(regions.response[at]), display.points_.get_facecolors()
    )
    assert sum(ax.viewLim.contains(*center) for center in places(display.centers_)) == 6
    assert ax.get_legend().get_texts()[0].get_text() == "$x_$"
    assert ("activations" in ax.get_xlabel()) == (features is None)


def test_regions_leave_no_gaps_in_the_picture(ax):
    rows = pd.DataFrame({"x": np.linspace(0, 1, 3300), "plan": "solo", "age": np.nan})
    model = RBFNetRegressor(basis="gaussian", metric="euclidean", scaling="standard", width=1.0)
    model.fit(rows, np.sin(9 * rows["x"]))
    assert sparse.issparse(model.transform(rows[:1]))
    display = plot.UnitsDisplay.from_estimator(model, rows[::10], projection="pca", ax=ax)
    steps = np.linalg.norm(np.diff(places(display.points_), axis=0), axis=1)
    assert steps.max() < 2 * np.median(steps)


def test_importances(ax, raw_network):
    display = plot.FeatureImportanceDisplay.from_estimator(raw_network, max_features=4, ax=ax)
    shares = pd.Series(raw_network.feature_importances_, RAW.columns).nlargest(4)
    assert [bar.get_width() for bar in display.bars_] == shares.tolist()
    assert [label.get_text() for label in ax.get_yticklabels()] == shares.index.tolist()


def test_importances_are_named_through_a_search_and_its_steps(ax):
    pipeline = make_pipeline(StandardScaler(), RBFNetClassifier(3))
    search = GridSearchCV(pipeline, {}, cv=2).fit(FRAME, y)
    plot.FeatureImportanceDisplay.from_estimator(search, ax=ax)
    assert {label.get_text() for label in ax.get_yticklabels()} == {"$a_$", "b"}
