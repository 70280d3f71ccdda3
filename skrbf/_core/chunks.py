"""How many items an array may have, by its purpose, and how to cut rows to fit."""

# Arrays that one thread writes and reads again at once: 4 MB as float64, 1 MB quantized.
CACHE_ITEMS = 2**19
# Other temporary arrays, 32 MB each: enough to hide the cost of a Python call.
TEMPORARY_ITEMS = 2**22
# Arrays that last as long as a fit or a model, and whose size we are free to choose.
KEPT_ITEMS = 2**26


def rows_within(n_items: int, row_items: float) -> int:
    """Return how many rows of `row_items` fit in `n_items`, and at least one."""
    return max(int(n_items // max(row_items, 1)), 1)


def slices(n_rows: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def row_chunks(n_rows: int, row_items: float, n_items: int = TEMPORARY_ITEMS) -> list[slice]:
    """Cut rows of `row_items` each into chunks of at most `n_items`."""
    return slices(n_rows, rows_within(n_items, row_items))
