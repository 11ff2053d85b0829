"""A SIMD type for numba: a run of numbers, called lanes, that compiled code works on with one instruction.

numba will not vectorise a loop that looks values up, and shading does little else. LLVM maps lanes to whichever vector
instructions the processor has. Lanes hold float32, float64, int32 or booleans, and support:

- `+`, `-`, `*`, `<`, `>`, `>=`, `==`, `!=`, `min` and `max`;
- on float32, `/`, `abs`, `math.sqrt`, `math.floor` and `math.ceil`;
- on integers, `&`, `|`, `<<` and `>>`, of which the first two also work on masks.

A plain number on either side of an operator is broadcast. There is no unary minus, and no augmented assignment.

An intrinsic below runs at compile time. It takes numba's typing context and its arguments' types, and returns a
signature and a function that emits LLVM code. Its docstring describes the call as compiled code makes it, without the
typing context.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANE_COUNT = 16
"""This many lanes fill one register of AVX-512. Other processors use two or four."""

Lanes = Any
"""This annotates a value of `LanesType`, which exists only in compiled code."""

_Emitter = Callable[[ir.IRBuilder, Any, Any], Any]
"""An emitter takes an IR builder and two LLVM values, and builds the instruction that combines them."""


class LanesType(types.Type):
    """The numba type of `LANE_COUNT` numbers in a vector.

    Args:
        dtype: The numba type of each number.
    """

    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


_FLOATS = LanesType(types.float32)
_DOUBLES = LanesType(types.float64)
INTS = LanesType(types.int32)
_MASK = LanesType(types.boolean)
_LLVM_INT32 = ir.IntType(32)
_LLVM_INTS = ir.VectorType(_LLVM_INT32, LANE_COUNT)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    """Tells numba to represent lanes as an LLVM vector."""

    def __init__(self, manager: Any, lanes_type: LanesType) -> None:
        element_type = manager.lookup(lanes_type.dtype).get_value_type()
        super().__init__(manager, lanes_type, ir.VectorType(element_type, LANE_COUNT))


def _common_type(*operand_types: types.Type) -> Any:
    """Return the one `LanesType` among the operands' types, or None if there is none or they disagree."""
    lanes_types = {operand_type for operand_type in operand_types if isinstance(operand_type, LanesType)}
    return lanes_types.pop() if len(lanes_types) == 1 else None


def _broadcast_type(number_type: types.Type) -> LanesType:
    """Return the type of the lanes that hold a plain number of this type."""
    return _FLOATS if isinstance(number_type, types.Float) else INTS


def emit_broadcast(context: Any, builder: Any, value: Any, value_type: types.Type, lanes_type: LanesType) -> Any:
    """Emit a cast of a number and its copy into every lane. A value that is lanes already passes through."""
    if value_type == lanes_type:
        return value
    zeros = ir.Constant(context.get_value_type(lanes_type), None)
    number = context.cast(builder, value, value_type, lanes_type.dtype)
    in_first_lane = builder.insert_element(zeros, number, _LLVM_INT32(0))
    return builder.shuffle_vector(in_first_lane, zeros, ir.Constant(_LLVM_INTS, None))


def _emit_llvm_call(builder: Any, name: str, arguments: Any, result_type: Any) -> Any:
    """Emit a call of the function `llvm.<name>`."""
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}")
    return builder.call(function, arguments)


def _register_binary(function: Any, on_floats: Any, on_ints: Any, gives_mask: bool = False) -> None:
    """Make an operator or builtin work on lanes, given an `_Emitter` for each kind of lanes that it supports."""

    def result_type(a: types.Type, b: types.Type) -> Any:
        lanes_type = _common_type(a, b)
        if lanes_type is None:
            return None
        return _MASK if gives_mask else lanes_type

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes_type = _common_type(*signature.args)
        a = emit_broadcast(context, builder, values[0], signature.args[0], lanes_type)
        b = emit_broadcast(context, builder, values[1], signature.args[1], lanes_type)
        emit = on_floats if lanes_type in (_FLOATS, _DOUBLES) else on_ints
        return emit(builder, a, b)

    type_callable(function)(lambda typing_context: result_type)
    for operand_types in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
        lower_builtin(function, *operand_types)(lower)


def _register_unary(function: Any, llvm_name: str) -> None:
    """Make a function work on float lanes, through LLVM's function of the given name."""

    def result_type(a: types.Type) -> Any:
        return _FLOATS if a == _FLOATS else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_llvm_call(builder, f"{llvm_name}.v{LANE_COUNT}f32", values, values[0].type)

    type_callable(function)(lambda typing_context: result_type)
    lower_builtin(function, LanesType)(lower)


def _comparisons(symbol: str) -> tuple[_Emitter, _Emitter]:
    """Return the emitters of a comparison, on floats and on integers. A comparison with NaN is false."""
    return (
        lambda builder, a, b: builder.fcmp_ordered(symbol, a, b),
        lambda builder, a, b: builder.icmp_signed(symbol, a, b),
    )


def _selections(symbol: str) -> tuple[_Emitter, _Emitter]:
    """Return the emitters of `a if a <symbol> b else b`, so that a NaN on the left gives the value on the right."""
    compare_floats, compare_ints = _comparisons(symbol)
    return (
        lambda builder, a, b: builder.select(compare_floats(builder, a, b), a, b),
        lambda builder, a, b: builder.select(compare_ints(builder, a, b), a, b),
    )


_register_binary(operator.add, on_floats=ir.IRBuilder.fadd, on_ints=ir.IRBuilder.add)
_register_binary(operator.sub, on_floats=ir.IRBuilder.fsub, on_ints=ir.IRBuilder.sub)
_register_binary(operator.mul, on_floats=ir.IRBuilder.fmul, on_ints=ir.IRBuilder.mul)
_register_binary(operator.truediv, on_floats=ir.IRBuilder.fdiv, on_ints=None)
_register_binary(operator.and_, on_floats=None, on_ints=ir.IRBuilder.and_)
_register_binary(operator.or_, on_floats=None, on_ints=ir.IRBuilder.or_)
_register_binary(operator.lshift, on_floats=None, on_ints=ir.IRBuilder.shl)
_register_binary(operator.rshift, on_floats=None, on_ints=ir.IRBuilder.ashr)
_register_binary(operator.lt, *_comparisons("<"), gives_mask=True)
_register_binary(operator.gt, *_comparisons(">"), gives_mask=True)
_register_binary(operator.ge, *_comparisons(">="), gives_mask=True)
_register_binary(operator.eq, *_comparisons("=="), gives_mask=True)
_register_binary(operator.ne, *_comparisons("!="), gives_mask=True)
_register_binary(min, *_selections("<"))
_register_binary(max, *_selections(">"))
_register_unary(abs, "fabs")
_register_unary(math.sqrt, "sqrt")
_register_unary(math.floor, "floor")
_register_unary(math.ceil, "ceil")


@intrinsic
def lane_indices(_: Any) -> Lanes:
    """Return the integer lanes 0, 1, 2 and so on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.Constant(_LLVM_INTS, list(range(LANE_COUNT)))

    return INTS(), lower


@intrinsic
def broadcast(_: Any, number: Any) -> Lanes:
    """Copy a number into every lane, as float32 if it is a float and otherwise as int32."""
    lanes_type = _broadcast_type(number)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_broadcast(context, builder, values[0], number, lanes_type)

    return lanes_type(number), lower


@intrinsic
def to_float(_: Any, lanes: Lanes) -> Lanes:
    """Convert lanes of int32 or float64 to float32."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convert = builder.sitofp if lanes == INTS else builder.fptrunc
        return convert(values[0], context.get_value_type(_FLOATS))

    return _FLOATS(lanes), lower


@intrinsic
def to_double(_: Any, floats: Lanes) -> Lanes:
    """Convert lanes of float32 to float64."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fpext(values[0], context.get_value_type(_DOUBLES))

    return _DOUBLES(_FLOATS), lower


@intrinsic
def multiply_add(_: Any, a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    """Return `a * b + c` for lanes of float32, in one instruction where the processor has it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_llvm_call(builder, f"fmuladd.v{LANE_COUNT}f32", values, values[0].type)

    return _FLOATS(_FLOATS, _FLOATS, _FLOATS), lower


@intrinsic
def to_int(_: Any, floats: Lanes) -> Lanes:
    """Convert float lanes to integers, rounding towards zero."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fptosi(values[0], _LLVM_INTS)

    return INTS(_FLOATS), lower


@intrinsic
def float_bits(_: Any, floats: Lanes) -> Lanes:
    """Reinterpret the bits of float lanes as integers."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], _LLVM_INTS)

    return INTS(_FLOATS), lower


@intrinsic
def bitmask(_: Any, mask: Lanes) -> Any:
    """Pack a mask into one number with a bit for each lane. The number is true if any lane is."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANE_COUNT)), ir.IntType(64))

    return types.int64(_MASK), lower


@intrinsic
def first_lane(_: Any, lanes: Lanes) -> Any:
    """Return lane 0 as a plain number."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(values[0], _LLVM_INT32(0))

    return lanes.dtype(lanes), lower


@intrinsic
def reduce_max(_: Any, integers: Lanes) -> Any:
    """Return the largest of the integer lanes, as a plain number."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_llvm_call(builder, f"vector.reduce.smax.v{LANE_COUNT}i32", values, _LLVM_INT32)

    return types.int32(INTS), lower


@intrinsic
def where(_: Any, mask: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    """Choose between two values in each lane, as `numpy.where` does.

    Args:
        mask: The result of a comparison of lanes.
        if_true: The lanes, or the plain number, to take where the mask is set.
        if_false: The lanes, or the plain number, to take elsewhere.
    """
    lanes_type = _common_type(if_true, if_false)
    if lanes_type is None:
        lanes_type = _broadcast_type(if_true)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        true_lanes = emit_broadcast(context, builder, values[1], if_true, lanes_type)
        false_lanes = emit_broadcast(context, builder, values[2], if_false, lanes_type)
        return builder.select(values[0], true_lanes, false_lanes)

    return lanes_type(mask, if_true, if_false), lower
