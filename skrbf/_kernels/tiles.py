"""The register tile: a few rows against one panel of points, held in registers.

A *panel* is one SIMD line of points, transposed: coordinate 0 of each point, then
coordinate 1, and so on. A *tile* is a tuple of lines of running sums, one for each row.
Each sum adds its terms in column order, so the tile's height never changes a result.

Items are float64, or 32-bit pairs of 16-bit integers, which x86 multiplies twice as fast
as float32.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import helper
from .simd import (
    emit_address,
    emit_alternate,
    emit_bits,
    emit_call,
    emit_compare,
    emit_minimum,
    emit_splat,
    load_line,
)
from .target import TARGET

# A tile takes half of the vector registers, on AVX-512, AVX2 and NEON alike.
TILE_ROWS = 8 if TARGET == "avx512" else 2


def emit_column(
    context: Any, builder: Any, tile_type: Any, array_type: Any, array: Any, at: Any, step: Any
) -> list[Any]:
    """Broadcast one item for each line of a tile."""
    lines, n = [], tile_type.dtype.width
    for _ in range(len(tile_type)):
        item = builder.load(emit_address(context, builder, array_type, array, at, 1), align=4)
        lines.append(emit_splat(builder, builder.extract_element(item, at.type(0)), n))
        at = builder.add(at, step)
    return lines


@intrinsic
def as_tile(typing: Any, line: Any) -> Any:
    """Repeat a line to the full height."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, list(values) * TILE_ROWS)

    return types.UniTuple(line, TILE_ROWS)(line), codegen


def column_adder(add_term: Callable[..., Any]) -> Any:
    """Return a function that adds one column's terms to a tile. `cap` is for the term's own use."""

    @intrinsic
    def add_column(
        typing: Any, tile: Any, line: Any, rows: Any, at: Any, step: Any, cap: Any
    ) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            column = emit_column(context, builder, tile, rows, *values[2:5])
            sums = cgutils.unpack_tuple(builder, values[0])
            extra = values[5:] if cap != types.none else []
            return cgutils.pack_array(
                builder,
                [
                    add_term(builder, item, values[1], running, *extra)
                    for item, running in zip(column, sums, strict=True)
                ],
            )

        return tile(tile, line, rows, types.int64, types.int64, cap), codegen

    return add_column


def tile_function(add_column: Any) -> Callable[..., Any]:
    @helper
    def compute(tile: Any, rows: Any, row: int, panels: Any, panel: int) -> Any:
        depth = rows.shape[1]
        lanes = len(tile[0])
        for column in range(depth):
            line = load_line(panels, (panel * depth + column) * lanes)
            tile = add_column(tile, line, rows, row * depth + column, depth, None)
        return tile

    return compute


def _unpair(builder: Any, line: Any) -> Any:
    return builder.bitcast(line, ir.VectorType(ir.IntType(16), 2 * line.type.count))


def _widen(builder: Any, shorts: Any) -> Any:
    return builder.sext(shorts, ir.VectorType(ir.IntType(32), shorts.type.count))


def emit_product(builder: Any, a: Any, b: Any, running: Any) -> Any:
    if isinstance(a.type.element, ir.DoubleType):
        return emit_call("fmuladd", builder, a, b, running)

    def multiply(x: Any, y: Any) -> Any:
        return builder.mul(_widen(builder, x), _widen(builder, y))

    a, b = _unpair(builder, a), _unpair(builder, b)
    if TARGET != "neon":  # LLVM turns this order into pmaddwd, and the other into Arm's smlal
        even, odd = emit_alternate(builder, multiply(a, b))
    else:
        even, odd = map(
            multiply, emit_alternate(builder, a), emit_alternate(builder, b), strict=True
        )
    return builder.add(builder.add(even, odd), running)


def _add_square(builder: Any, a: Any, b: Any, running: Any) -> Any:
    difference = builder.fsub(a, b)
    return emit_product(builder, difference, difference, running)


def _add_absolute(builder: Any, a: Any, b: Any, running: Any) -> Any:
    """Add both differences of each pair. The quantizer's box keeps their sum within 16 bits."""
    differences = builder.sub(_unpair(builder, a), _unpair(builder, b), flags=["nsw"])
    is_negative = builder.icmp_signed("<", differences, differences.type(None))
    gaps = builder.select(is_negative, builder.neg(differences), differences)
    if TARGET != "neon":  # this too becomes pmaddwd, with a factor of 1
        return builder.add(builder.add(*emit_alternate(builder, _widen(builder, gaps))), running)
    # Arm would part the halves of a pair by shuffles, and spill. A product adds them in place.
    pairs, width = builder.bitcast(gaps, running.type), running.type.count
    sums = builder.mul(pairs, emit_splat(builder, ir.IntType(32)(0x10001), width))
    return builder.add(running, builder.lshr(sums, emit_splat(builder, ir.IntType(32)(16), width)))


def _add_capped(builder: Any, a: Any, b: Any, running: Any, cap: Any) -> Any:
    gaps = emit_call("fabs", builder, builder.fsub(a, b))
    return builder.fadd(
        running, emit_minimum(builder, gaps, emit_splat(builder, cap, a.type.count))
    )


product_tile = tile_function(column_adder(emit_product))
square_tile = tile_function(column_adder(_add_square))
absolute_tile = tile_function(column_adder(_add_absolute))
_add_capped_column = column_adder(_add_capped)


@helper
def capped_tile(tile: Any, rows: Any, row: int, panels: Any, panel: int, caps: Any) -> Any:
    """Add ``min(|a - b|, cap)`` over float64 columns, each with its own cap."""
    depth = rows.shape[1]
    for column in range(depth):
        line = load_line(panels, (panel * depth + column) * len(tile[0]))
        tile = _add_capped_column(tile, line, rows, row * depth + column, depth, caps[column])
    return tile


@intrinsic
def store_tile(typing: Any, tile: Any, array: Any, at: Any, step: Any) -> Any:
    """Store the lines `step` items apart, from flat position `at`."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lines, target, position, stride = values
        for line in cgutils.unpack_tuple(builder, lines):
            width = line.type.count
            address = emit_address(context, builder, array, target, position, width)
            builder.store(line, address, align=4)
            position = builder.add(position, stride)

    return types.void(tile, array, types.int64, types.int64), codegen


@intrinsic
def any_within(typing: Any, tile: Any, limits: Any, row: Any) -> Any:
    """Tell whether any sum is at most its own row's limit."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, array, at = values
        column = emit_column(context, builder, tile, limits, array, at, at.type(1))
        masks = [
            emit_compare("<=", builder, line, limit)
            for line, limit in zip(cgutils.unpack_tuple(builder, values[0]), column, strict=True)
        ]
        return cgutils.is_true(builder, emit_bits(builder, reduce(builder.or_, masks)))

    return types.boolean(tile, limits, types.int64), codegen
