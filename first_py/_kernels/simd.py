"""A Numba type for SIMD vectors of 16 lanes.

Whether a plain loop is auto-vectorized is the compiler's choice, and changes with its version.
`Vector` maps directly to LLVM's portable vectors, so kernels use SIMD on any CPU. Arithmetic and
comparisons work as on NumPy arrays, and a scalar operand is cast to the type of the lanes.
Integer vectors are bit sets, and support only ``&``, ``|``, ``^`` and ``!=``.

In each intrinsic, the first parameter is Numba's typing context, which callers omit.
"""

import ctypes
import operator
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

VECTOR_WIDTH = 16
# `embed_tag` overwrites 10 mantissa bits, a relative error of at most 2**-13.
TAG_COUNT = 1024

_INT32 = ir.IntType(32)


class Vector(types.Type):
    """The Numba type of `VECTOR_WIDTH` values of `dtype`: floats, integers or booleans."""

    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: Vector) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, VECTOR_WIDTH))


def _get_address(array: NDArray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(array))  # faster than `array.ctypes.data`


def allocate_vectors(*shape: int) -> NDArray[np.float32]:
    """Return zeros of shape (*shape, 16), aligned so that no vector spans two cache lines."""
    size = prod(shape) * VECTOR_WIDTH
    buffer = np.zeros(size + VECTOR_WIDTH, np.float32)
    start = -_get_address(buffer) // buffer.itemsize % VECTOR_WIDTH
    return buffer[start : start + size].reshape(*shape, VECTOR_WIDTH)


def _emit_shuffle(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    """Emit a vector of the `lanes` of `vector`."""
    mask = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, mask)


def _emit_broadcast(
    context: Any, builder: Any, value: Any, value_type: Any, vector_type: Vector
) -> Any:
    """Emit a scalar `value` repeated as a `vector_type`. A vector is returned unchanged."""
    if isinstance(value_type, Vector):
        return value
    scalar = context.cast(builder, value, value_type, vector_type.dtype)
    undefined = ir.Constant(context.get_value_type(vector_type), ir.Undefined)
    vector = builder.insert_element(undefined, scalar, _INT32(0))
    return _emit_shuffle(builder, vector, [0] * VECTOR_WIDTH)


def _emit_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a pointer to the vector that starts at ``array[index]``, the first two `arguments`."""
    array_type, index_type = signature.args[:2]
    array, index = arguments[:2]
    if isinstance(index_type, types.BaseTuple):
        typed_indices = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
    else:
        typed_indices = zip([index], [index_type], strict=True)
    indices = [context.cast(builder, value, dtype, types.intp) for value, dtype in typed_indices]
    indices += [context.get_constant(types.intp, 0)] * (array_type.ndim - len(indices))
    view = context.make_array(array_type)(context, builder, array)
    pointer = cgutils.get_item_pointer(context, builder, array_type, view, indices)
    return builder.bitcast(pointer, context.get_value_type(Vector(array_type.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read 16 elements, starting at ``array[index]``. Omitted trailing indices are 0."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_pointer(context, builder, signature, arguments), align=1)

    return Vector(array.dtype)(array, index), generate_code


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write `value`, a vector or a scalar repeated 16 times, starting at ``array[index]``."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _emit_broadcast(context, builder, arguments[2], value, Vector(array.dtype))
        builder.store(vector, _emit_pointer(context, builder, signature, arguments), align=1)

    return types.none(array, index, value), generate_code


def _make_conversion(dtype: types.Float) -> Any:
    """Return an intrinsic that broadcasts a scalar, or casts a vector, to a vector of `dtype`."""

    @intrinsic
    def convert_value(_: Any, value: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            if not isinstance(value, Vector):
                return _emit_broadcast(context, builder, arguments[0], value, Vector(dtype))
            cast = builder.fpext if dtype == types.float64 else builder.fptrunc
            return cast(arguments[0], context.get_value_type(Vector(dtype)))

        return Vector(dtype)(value), generate_code

    return convert_value


to_float32 = _make_conversion(types.float32)
to_float64 = _make_conversion(types.float64)


@intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Select the vector `if_true` where `mask` holds, and the vector or scalar `if_false` else."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        alternative = _emit_broadcast(context, builder, arguments[2], if_false, if_true)
        return builder.select(arguments[0], arguments[1], alternative)

    return if_true(mask, if_true, if_false), generate_code


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return ``left * right + addend``, as one fused instruction if the CPU has it."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = context.get_value_type(left)
        name = f"llvm.fmuladd.v{VECTOR_WIDTH}f{left.dtype.bitwidth}"
        function_type = ir.FunctionType(vector_type, [vector_type] * 3)
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, arguments)

    return left(left, right, addend), generate_code


@intrinsic
def to_bitmask(_: Any, mask: Any) -> Any:
    """Pack the boolean vector `mask` into an integer, with lane 0 in the lowest bit."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(VECTOR_WIDTH)), ir.IntType(64))

    return types.int64(mask), generate_code


@intrinsic
def embed_tag(_: Any, vector: Any, tag: Any) -> Any:
    """Overwrite the lowest mantissa bits of a finite float32 `vector` with ``tag % TAG_COUNT``."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer_type = ir.VectorType(_INT32, VECTOR_WIDTH)
        all_bits = builder.bitcast(arguments[0], integer_type)
        high_bits = builder.and_(all_bits, integer_type([-TAG_COUNT] * VECTOR_WIDTH))
        tags = _emit_broadcast(context, builder, arguments[1], tag, Vector(types.int32))
        low_bits = builder.and_(tags, integer_type([TAG_COUNT - 1] * VECTOR_WIDTH))
        return builder.bitcast(builder.or_(high_bits, low_bits), arguments[0].type)

    return vector(vector, tag), generate_code


def _emit_minimum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _emit_maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _make_reduction(emit_operation: Callable[..., Any]) -> Any:
    """Return an intrinsic that reduces a vector to a scalar, by `emit_operation` on its halves."""

    @intrinsic
    def reduce_vector(_: Any, vector: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            reduced = arguments[0]
            while (half_width := reduced.type.count // 2) > 0:
                low_half = _emit_shuffle(builder, reduced, range(half_width))
                high_half = _emit_shuffle(builder, reduced, range(half_width, 2 * half_width))
                reduced = emit_operation(builder, low_half, high_half)
            return builder.extract_element(reduced, _INT32(0))

        return vector.dtype(vector), generate_code

    return reduce_vector


reduce_min = _make_reduction(_emit_minimum)
reduce_max = _make_reduction(_emit_maximum)


def _register_binary_operation(
    function: Any, emit_operation: Callable[..., Any], *, is_comparison: bool = False
) -> None:
    """Compile `function` to `emit_operation` for two vectors, or for a vector and a scalar."""

    def find_vector_type(*operand_types: Any) -> Any:
        return next((operand for operand in operand_types if isinstance(operand, Vector)), None)

    def infer_result_type(left: Any, right: Any) -> Any:
        vector_type = find_vector_type(left, right)
        return Vector(types.boolean) if vector_type is not None and is_comparison else vector_type

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = find_vector_type(*signature.args)
        operands = [
            _emit_broadcast(context, builder, value, value_type, vector_type)
            for value, value_type in zip(arguments, signature.args, strict=True)
        ]
        return emit_operation(builder, *operands)

    type_callable(function)(lambda context: infer_result_type)
    for operand_types in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *operand_types)(generate_code)


def minimum(left: Any, right: Any) -> Any:
    """Return the lane-wise minimum of `left` and `right`. For compiled code only."""
    raise TypeError("simd.minimum can be called only from compiled code.")


def maximum(left: Any, right: Any) -> Any:
    """Return the lane-wise maximum of `left` and `right`. For compiled code only."""
    raise TypeError("simd.maximum can be called only from compiled code.")


_register_binary_operation(minimum, _emit_minimum)
_register_binary_operation(maximum, _emit_maximum)
_register_binary_operation(operator.add, ir.IRBuilder.fadd)
_register_binary_operation(operator.iadd, ir.IRBuilder.fadd)
_register_binary_operation(operator.sub, ir.IRBuilder.fsub)
_register_binary_operation(operator.mul, ir.IRBuilder.fmul)
_register_binary_operation(operator.truediv, ir.IRBuilder.fdiv)
_register_binary_operation(operator.and_, ir.IRBuilder.and_)
_register_binary_operation(operator.or_, ir.IRBuilder.or_)
_register_binary_operation(operator.xor, ir.IRBuilder.xor)
_register_binary_operation(
    operator.ne, lambda builder, *pair: builder.icmp_unsigned("!=", *pair), is_comparison=True
)
_register_binary_operation(
    operator.gt, lambda builder, *pair: builder.fcmp_ordered(">", *pair), is_comparison=True
)
_register_binary_operation(
    operator.le, lambda builder, *pair: builder.fcmp_ordered("<=", *pair), is_comparison=True
)
