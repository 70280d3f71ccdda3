"""How many rows and units a fit can afford."""

from scipy import sparse

from .._core.chunks import KEPT_ITEMS, rows_within
from .._core.sample import Sample, draw_sample
from .._core.source import Source
from .._core.threads import Workers
from ._plan import Plan
from ._space import WIDE
from ._tasks import Task

_MAX_UNITS = 20_000  # without regions: their Gram matrix takes 3 GB
_PLAIN_UNITS = 4000  # the automatic size of a network that cannot have regions
_EXACT_ROWS = 3000  # beyond this, regions are much faster and hardly less accurate
_REGION_ROOTS = 10  # a region's rows, in roots of all the rows: larger ones gain little
_MAX_REGION_ROWS = 2400  # so that from 57,600 rows on, time grows linearly
_UNITS_PER_ROW = 5  # at most, as regions overlap and repeat the shared units
_MIN_SAMPLE_ROWS = 40_000
_ROWS_PER_UNIT = 100  # more rows would lower a fixed network's error by under 1%
_ROWS_PER_CLASS = 8


def _plain_units(plan: Plan) -> int:
    return plan.n_centers or min(plan.max_centers, _PLAIN_UNITS)


def sample_rows(source: Source, task: Task, plan: Plan, workers: Workers) -> Sample:
    """Draw the rows to train on: as many as the units can use, and as memory allows."""
    size = plan.max_centers // (_UNITS_PER_ROW + 1)  # with room for a sample that comes out large
    if not plan.allows_regions:
        size = min(size, _ROWS_PER_UNIT * _plain_units(plan))
    width = min(source.n_features, WIDE) if sparse.issparse(source.X) else source.n_features
    storable = max(rows_within(KEPT_ITEMS, width), 2 * _plain_units(plan))
    size = min(max(size, _MIN_SAMPLE_ROWS), storable)
    if task.class_totals is not None:
        n_classes = len(task.class_totals)
        size = min(size, rows_within(KEPT_ITEMS // 2, n_classes))
        if size < min(source.n_rows, _ROWS_PER_CLASS * n_classes):
            raise ValueError(
                f"{n_classes:,} classes are too many: a network keeps a target for each row and "
                f"class, and has room for {size:,} rows. Use KNNClassifier, or merge classes."
            )
    return draw_sample(source, size, workers, task.encode, task.class_totals)


def count_centers(plan: Plan, n_rows: int) -> tuple[int, bool]:
    """Return the number of centres, and whether they are fitted in regions."""
    has_room = n_rows <= plan.max_centers // _UNITS_PER_ROW
    if plan.allows_regions and has_room and n_rows > _EXACT_ROWS:
        return n_rows, True
    n_centers = min(_plain_units(plan), n_rows)
    if n_centers > _MAX_UNITS:
        raise ValueError(f"A network can have at most {_MAX_UNITS:,} given units. Ask for fewer.")
    return n_centers, False


def region_rows(n_rows: int) -> int:
    return min(int(_REGION_ROOTS * n_rows**0.5), _MAX_REGION_ROWS)
