"""A SIMD type for numba: a run of numbers, called lanes, that compiled code works on with one instruction.

numba will not vectorise a loop that looks values up, and shading does little else. LLVM maps lanes to whichever vector
instructions the processor has. Lanes hold float32, int32 or booleans, and support:

- `+`, `-`, `*`, `<`, `>`, `>=`, `==`, `min` and `max`;
- on floats, `/`, `abs`, `math.sqrt`, `math.floor` and `math.ceil`;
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

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANE_COUNT = 16 if binding.get_host_cpu_features().get("avx512f") else 8
"""There are as many lanes as fit in a register. Frames are the same with either count."""

Lanes = Any
"""This annotates a value of `LanesType`, which exists only in compiled code."""

_Emitter = Callable[[ir.IRBuilder, Any, Any], Any]
"""An emitter takes an IR builder and two LLVM values, and builds the instruction that combines them."""


class LanesType(types.Type):
    """The numba type of `LANE_COUNT` numbers in one vector register.

    Args:
        dtype: The numba type of each number.
    """

    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


_FLOATS = LanesType(types.float32)
_INTS = LanesType(types.int32)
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
    return _FLOATS if isinstance(number_type, types.Float) else _INTS


def _emit_broadcast(context: Any, builder: Any, value: Any, value_type: types.Type, lanes_type: LanesType) -> Any:
    """Emit a cast of a number and its copy into every lane. A value that is lanes already passes through."""
    if value_type == lanes_type:
        return value
    zeros = ir.Constant(context.get_value_type(lanes_type), None)
    number = context.cast(builder, value, value_type, lanes_type.dtype)
    in_first_lane = builder.insert_element(zeros, number, _LLVM_INT32(0))
    return builder.shuffle_vector(in_first_lane, zeros, ir.Constant(_LLVM_INTS, None))


def _emit_llvm_call(builder: Any, name: str, argument: Any, result_type: Any) -> Any:
    """Emit a call of the one-argument function `llvm.<name>`."""
    function_type = ir.FunctionType(result_type, [argument.type])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}")
    return builder.call(function, [argument])


def _emit_address(context: Any, builder: Any, array_type: types.Array, array: Any, index: Any) -> Any:
    """Emit a pointer to the element at a flat index."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(data, [index])


def _register_binary(function: Any, on_floats: Any, on_ints: Any, gives_mask: bool = False) -> None:
    """Make an operator or builtin work on lanes, given an `_Emitter` for each kind of lanes that it supports."""

    def result_type(a: types.Type, b: types.Type) -> Any:
        lanes_type = _common_type(a, b)
        if lanes_type is None:
            return None
        return _MASK if gives_mask else lanes_type

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes_type = _common_type(*signature.args)
        a = _emit_broadcast(context, builder, values[0], signature.args[0], lanes_type)
        b = _emit_broadcast(context, builder, values[1], signature.args[1], lanes_type)
        emit = on_floats if lanes_type == _FLOATS else on_ints
        return emit(builder, a, b)

    type_callable(function)(lambda typing_context: result_type)
    for operand_types in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
        lower_builtin(function, *operand_types)(lower)


def _register_unary(function: Any, llvm_name: str) -> None:
    """Make a function work on float lanes, through LLVM's function of the given name."""

    def result_type(a: types.Type) -> Any:
        return _FLOATS if a == _FLOATS else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_llvm_call(builder, f"{llvm_name}.v{LANE_COUNT}f32", values[0], values[0].type)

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

    return _INTS(), lower


@intrinsic
def broadcast(_: Any, number: Any) -> Lanes:
    """Copy a number into every lane, as float32 if it is a float and otherwise as int32."""
    lanes_type = _broadcast_type(number)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_broadcast(context, builder, values[0], number, lanes_type)

    return lanes_type(number), lower


@intrinsic
def to_float(_: Any, integers: Lanes) -> Lanes:
    """Convert integer lanes to floats."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sitofp(values[0], context.get_value_type(_FLOATS))

    return _FLOATS(_INTS), lower


@intrinsic
def to_int(_: Any, floats: Lanes) -> Lanes:
    """Convert float lanes to integers, rounding towards zero."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fptosi(values[0], _LLVM_INTS)

    return _INTS(_FLOATS), lower


@intrinsic
def float_bits(_: Any, floats: Lanes) -> Lanes:
    """Reinterpret the bits of float lanes as integers."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], _LLVM_INTS)

    return _INTS(_FLOATS), lower


@intrinsic
def bitmask(_: Any, mask: Lanes) -> Any:
    """Pack a mask into one number with a bit for each lane. The number is true if any lane is."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.IntType(LANE_COUNT))

    return types.Integer.from_bitwidth(LANE_COUNT, signed=False)(_MASK), lower


@intrinsic
def reduce_max(_: Any, integers: Lanes) -> Any:
    """Return the largest of the integer lanes, as a plain number."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_llvm_call(builder, f"vector.reduce.smax.v{LANE_COUNT}i32", values[0], _LLVM_INT32)

    return types.int32(_INTS), lower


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
        true_lanes = _emit_broadcast(context, builder, values[1], if_true, lanes_type)
        false_lanes = _emit_broadcast(context, builder, values[2], if_false, lanes_type)
        return builder.select(values[0], true_lanes, false_lanes)

    return lanes_type(mask, if_true, if_false), lower


@intrinsic
def load(_: Any, array: Any, start: Any) -> Lanes:
    """Read `LANE_COUNT` consecutive elements.

    Args:
        array: A contiguous array of float32 or int32, of any shape.
        start: The flat index of the first element. It is not checked.
    """
    lanes_type = LanesType(array.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _emit_address(context, builder, array, values[0], values[1])
        pointer = builder.bitcast(address, context.get_value_type(lanes_type).as_pointer())
        return builder.load(pointer, align=4)

    return lanes_type(array, types.intp), lower


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Lanes) -> Any:
    """Write `LANE_COUNT` consecutive elements.

    Args:
        array: A contiguous array of float32 or int32, of any shape.
        start: The flat index of the first element. It is not checked.
        lanes: The values, of the array's type.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _emit_address(context, builder, array, values[0], values[1])
        pointer = builder.bitcast(address, values[2].type.as_pointer())
        builder.store(values[2], pointer, align=4)

    return types.void(array, types.intp, LanesType(array.dtype)), lower


@intrinsic
def gather(_: Any, array: Any, index: Lanes, offset: Any) -> Lanes:
    """Read the element at `index + offset` into each lane.

    Args:
        array: A contiguous array of float32 or int32, of any shape.
        index: A flat index for each lane, or one plain index for all of them. It is not checked.
        offset: A plain number to add to every index.
    """
    lanes_type = LanesType(array.dtype)
    index_type = _INTS if index == _INTS else types.int32

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array_value, index_value, offset_value = values
        base = _emit_address(context, builder, array, array_value, offset_value)
        if index_type != _INTS:
            element = builder.load(builder.gep(base, [index_value]))
            return _emit_broadcast(context, builder, element, array.dtype, lanes_type)
        result = ir.Constant(context.get_value_type(lanes_type), None)
        for lane in map(_LLVM_INT32, range(LANE_COUNT)):
            element = builder.load(builder.gep(base, [builder.extract_element(index_value, lane)]))
            result = builder.insert_element(result, element, lane)
        return result

    return lanes_type(array, index_type, types.intp), lower
