"""Portable SIMD vectors for kernels, on LLVM's vector types.

Widths are logical: LLVM splits a vector over whatever registers the CPU has. Layouts
and summation orders are therefore the same on AVX-512, AVX2 and NEON.

Float vectors support ``+ - * / < <=`` and ``abs``, and integer ones ``+ < <=``. A scalar on
the right is broadcast.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LINE_BYTES = 128
PAIR_LANES = LINE_BYTES // 4
DOUBLE_LANES = LINE_BYTES // 8

_I32 = ir.IntType(32)
_I64 = ir.IntType(64)


class Vector(types.Type):
    """The numba type of `width` values of one `dtype`."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype = dtype
        self.width = width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


# Code generation, shared with the tiles.


def emit_indices(values: Any) -> Any:
    return ir.Constant(ir.VectorType(_I32, len(values)), list(values))


def emit_splat(builder: Any, scalar: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined)
    first = builder.insert_element(empty, scalar, _I32(0))
    return builder.shuffle_vector(first, empty, emit_indices([0] * width))


def emit_call(name: str, builder: Any, *vectors: Any) -> Any:
    kind = vectors[0].type
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(kind, [kind] * len(vectors)),
        f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}",
    )
    return builder.call(function, vectors)


def emit_address(
    context: Any, builder: Any, array_type: Any, array: Any, at: Any, width: int
) -> Any:
    """Point at `width` items of a contiguous array, from flat position `at`."""
    struct = context.make_array(array_type)(context, builder, array)
    if numba.config.BOUNDSCHECK:
        for end in (at, builder.add(at, _I64(width - 1))):
            cgutils.do_boundscheck(context, builder, end, struct.nitems)
    kind = ir.VectorType(context.get_data_type(array_type.dtype), width)
    return builder.bitcast(builder.gep(struct.data, [at]), kind.as_pointer())


def _is_integer(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


def emit_compare(relation: str, builder: Any, a: Any, b: Any) -> Any:
    return (builder.icmp_signed if _is_integer(a) else builder.fcmp_ordered)(relation, a, b)


def _emit_add(builder: Any, a: Any, b: Any) -> Any:
    return builder.add(a, b) if _is_integer(a) else builder.fadd(a, b)


def emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(emit_compare("<", builder, a, b), a, b)


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(emit_compare(">", builder, a, b), a, b)


def emit_alternate(builder: Any, vector: Any) -> list[Any]:
    """Return the even lanes and the odd ones."""
    halves = (emit_indices(range(first, vector.type.count, 2)) for first in (0, 1))
    return [builder.shuffle_vector(vector, vector, half) for half in halves]


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `emit` so that it sees scalar arguments broadcast to the last vector's type."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = [kind for kind in signature.args if isinstance(kind, Vector)][-1]
        return emit(
            builder,
            *(
                value
                if isinstance(kind, Vector)
                else emit_splat(
                    builder, context.cast(builder, value, kind, vector.dtype), vector.width
                )
                for kind, value in zip(signature.args, values, strict=True)
            ),
        )

    return codegen


# Operators.


def _define_operator(function: Any, emit: Any, compares: bool = False) -> None:
    def result(a: Any, b: Any) -> Vector | None:
        if not isinstance(a, Vector):
            return None
        return Vector(types.boolean, a.width) if compares else a

    type_callable(function)(lambda context: result)
    lower_builtin(function, Vector, types.Any)(_lanewise(emit))


for _name, _emit in {
    "add": _emit_add,
    "sub": ir.IRBuilder.fsub,
    "mul": ir.IRBuilder.fmul,
    "truediv": ir.IRBuilder.fdiv,
}.items():
    _define_operator(getattr(operator, _name), _emit)
    _define_operator(getattr(operator, f"i{_name}"), _emit)
_define_operator(operator.lt, partial(emit_compare, "<"), True)
_define_operator(operator.le, partial(emit_compare, "<="), True)
type_callable(abs)(lambda context: lambda a: a if isinstance(a, Vector) else None)
lower_builtin(abs, Vector)(_lanewise(lambda builder, a: emit_call("fabs", builder, a)))
type_callable(len)(lambda context: lambda a: types.int64 if isinstance(a, Vector) else None)
lower_builtin(len, Vector)(lambda context, builder, signature, _: _I64(signature.args[0].width))


# Memory. Positions are flat, whatever the array's shape.


def _loader(choose_type: Callable[[Any], Vector]) -> Any:
    @intrinsic
    def load(typing: Any, array: Any, at: Any) -> Any:
        vector = choose_type(array.dtype)

        def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = emit_address(context, builder, array, values[0], values[1], vector.width)
            value = builder.load(address, align=4)
            return builder.fpext(value, context.get_value_type(vector))

        return vector(array, types.int64), codegen

    return load


load_line = _loader(lambda dtype: Vector(dtype, 8 * LINE_BYTES // dtype.bitwidth))
load_half_line = _loader(lambda dtype: Vector(dtype, 4 * LINE_BYTES // dtype.bitwidth))
load_octet = _loader(lambda dtype: Vector(types.float64, 8))  # widens float32


@intrinsic
def store(typing: Any, array: Any, at: Any, vector: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = emit_address(context, builder, array, values[0], values[1], vector.width)
        builder.store(values[2], address, align=4)

    return types.void(array, types.int64, vector), codegen


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start loading an item's cache line. Any position is harmless, even outside the array."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])  # to read, as data, soon

    return types.void(array, types.int64), codegen


# Lane by lane.


@intrinsic
def zero_octet(typing: Any) -> Any:
    zeros = ir.Constant(ir.VectorType(ir.DoubleType(), 8), None)
    return Vector(types.float64, 8)(), lambda *_: zeros


@intrinsic
def full_like(typing: Any, like: Any, scalar: Any) -> Any:
    return like(like, scalar), _lanewise(lambda builder, like, scalar: scalar)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    return a(a, b), _lanewise(emit_minimum)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    return a(a, b), _lanewise(_emit_maximum)


@intrinsic
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    return b(mask, a, b), _lanewise(ir.IRBuilder.select)


@intrinsic
def sqrt(typing: Any, a: Any) -> Any:
    return a(a), _lanewise(lambda builder, a: emit_call("sqrt", builder, a))


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """Return ``a * b + c``, rounded once. `a` is a vector, or all three are scalars."""
    if not isinstance(a, Vector):
        return a(a, a, a), lambda context, builder, _, values: builder.fma(*values)
    return a(a, b, c), _lanewise(lambda builder, *v: emit_call("fma", builder, *v))


@intrinsic
def shift_to_exponent(typing: Any, a: Any) -> Any:
    """Move the low bits of each float64 into its exponent field."""

    def emit(builder: Any, a: Any) -> Any:
        integers = builder.bitcast(a, ir.VectorType(_I64, a.type.count))
        shift = emit_splat(builder, _I64(52), a.type.count)
        return builder.bitcast(builder.shl(integers, shift), a.type)

    return a(a), _lanewise(emit)


# Across lanes.


@intrinsic
def lane(typing: Any, vector: Any, index: Any) -> Any:
    signature = vector.dtype(vector, types.int64)
    return signature, lambda context, builder, _, v: builder.extract_element(*v)


@intrinsic
def only_lane(typing: Any, like: Any, index: Any) -> Any:
    """Return the mask that is true in one lane."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = emit_splat(builder, values[1], like.width)
        return builder.icmp_signed("==", emit_indices(range(like.width)), chosen)

    return Vector(types.boolean, like.width)(like, types.int32), codegen


def emit_bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), _I64)


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """Pack a mask into an integer, lane 0 in the lowest bit."""
    return types.int64(mask), lambda context, builder, _, v: emit_bits(builder, *v)


@intrinsic
def lowest_bit(typing: Any, integer: Any) -> Any:
    signature = types.int64(types.int64)
    return signature, lambda context, builder, _, v: builder.cttz(*v, cgutils.true_bit)


@intrinsic
def smallest(typing: Any, vector: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        while (width := value.type.count) > 1:
            low, high = (
                builder.shuffle_vector(value, value, emit_indices(half))
                for half in (range(width // 2), range(width // 2, width))
            )
            value = emit_minimum(builder, low, high)
        return builder.extract_element(value, _I32(0))

    return vector.dtype(vector), _lanewise(emit)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """Add the lanes from first to last, as a scalar loop would."""

    def emit(builder: Any, value: Any) -> Any:
        result = builder.extract_element(value, _I32(0))
        for index in range(1, vector.width):
            result = builder.fadd(result, builder.extract_element(value, _I32(index)))
        return result

    return vector.dtype(vector), _lanewise(emit)
