"""A run of numbers that compiled code treats as one, on whichever vector instructions the processor has.

numba will not vectorise a loop that looks things up, and shading does little else. Arithmetic, comparisons, `min`,
`max` and `abs` work on lanes, and take a plain number on either side.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16 if binding.get_host_cpu_features().get("avx512f") else 8
"""As many as fit in a register. Frames are the same at either width."""
Lanes = Any


class LanesType(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


FLOATS, INTS, MASK = LanesType(types.float32), LanesType(types.int32), LanesType(types.boolean)
_INDEX = ir.IntType(32)


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), WIDTH))


def _widened(context: Any, builder: Any, value: Any, given: types.Type, kind: LanesType) -> Any:
    if given == kind:
        return value
    blank = ir.Constant(context.get_value_type(kind), None)
    first = builder.insert_element(blank, context.cast(builder, value, given, kind.dtype), _INDEX(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(_INDEX, WIDTH), None))


def _kind_of(*given: types.Type) -> Any:
    kinds = {kind for kind in given if isinstance(kind, LanesType)}
    return kinds.pop() if len(kinds) == 1 else None


def _binary(function: Any, on_floats: Any, on_ints: Any, result: LanesType | None = None) -> None:
    type_callable(function)(lambda _: lambda a, b: (kind := _kind_of(a, b)) and (result or kind))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _kind_of(*signature.args)
        a, b = (_widened(context, builder, *pair, kind) for pair in zip(values, signature.args, strict=True))
        return (on_floats if kind == FLOATS else on_ints)(builder, a, b)

    for pair in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
        lower_builtin(function, *pair)(lower)


def _unary(function: Any, name: str) -> None:
    type_callable(function)(lambda _: lambda a: FLOATS if a == FLOATS else None)
    lower_builtin(function, LanesType)(lambda _, builder, __, values: _call(builder, f"{name}.v{WIDTH}f32", *values))


def _call(builder: Any, name: str, value: Any, result: Any = None) -> Any:
    shape = ir.FunctionType(result or value.type, [value.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}"), [value])


def _compared(symbol: str, method: str, builder: Any, a: Any, b: Any) -> Any:
    return getattr(builder, method)(symbol, a, b)


def _chosen(compare: Callable[..., Any], builder: Any, a: Any, b: Any) -> Any:
    """A NaN on the left gives the value on the right."""
    return builder.select(compare(builder, a, b), a, b)


_B = ir.IRBuilder
for _function, _on_floats, _on_ints in (
    (operator.add, _B.fadd, _B.add), (operator.sub, _B.fsub, _B.sub), (operator.mul, _B.fmul, _B.mul),
    (operator.truediv, _B.fdiv, None), (operator.and_, None, _B.and_), (operator.or_, None, _B.or_),
    (operator.lshift, None, _B.shl), (operator.rshift, None, _B.ashr),
):  # fmt: skip
    _binary(_function, _on_floats, _on_ints)
for _symbol, _function, _choice in (
    ("<", operator.lt, min), (">", operator.gt, max), (">=", operator.ge, None), ("==", operator.eq, None),
):  # fmt: skip
    _tests = [partial(_compared, _symbol, method) for method in ("fcmp_ordered", "icmp_signed")]
    _binary(_function, _tests[0], _tests[1], MASK)
    if _choice:
        _binary(_choice, partial(_chosen, _tests[0]), partial(_chosen, _tests[1]))
for _pair in ((abs, "fabs"), (math.sqrt, "sqrt"), (math.floor, "floor"), (math.ceil, "ceil")):
    _unary(*_pair)


@intrinsic
def ramp(_: Any) -> Lanes:
    """0, 1, 2 and so on."""
    return INTS(), lambda *_: ir.Constant(ir.VectorType(_INDEX, WIDTH), list(range(WIDTH)))


@intrinsic
def spread(_: Any, number: Any) -> Lanes:
    kind = FLOATS if isinstance(number, types.Float) else INTS
    return kind(number), lambda context, builder, _, values: _widened(context, builder, values[0], number, kind)


@intrinsic
def floats(_: Any, whole: Lanes) -> Lanes:
    return FLOATS(INTS), lambda context, builder, _, values: builder.sitofp(*values, context.get_value_type(FLOATS))


@intrinsic
def ints(_: Any, numbers: Lanes) -> Lanes:
    return INTS(FLOATS), lambda context, builder, _, values: builder.fptosi(*values, context.get_value_type(INTS))


@intrinsic
def bits(_: Any, lanes: Lanes) -> Lanes:
    """Of floats, each one's bits. Of a mask, one number with a bit for each lane."""
    if lanes == MASK:
        packed = types.Integer.from_bitwidth(WIDTH, signed=False)
        return packed(MASK), lambda _, builder, __, values: builder.bitcast(*values, ir.IntType(WIDTH))
    return INTS(FLOATS), lambda context, builder, _, values: builder.bitcast(*values, context.get_value_type(INTS))


@intrinsic
def largest(_: Any, whole: Lanes) -> Any:
    name = f"vector.reduce.smax.v{WIDTH}i32"
    return types.int32(INTS), lambda _, builder, __, values: _call(builder, name, values[0], _INDEX)


@intrinsic
def where(_: Any, mask: Lanes, a: Lanes, b: Lanes) -> Lanes:
    kind = _kind_of(a, b) or (FLOATS if isinstance(a, types.Float) else INTS)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        sides = (_widened(context, builder, values[1], a, kind), _widened(context, builder, values[2], b, kind))
        return builder.select(values[0], *sides)

    return kind(mask, a, b), lower


# An index below counts from the array's first element, whatever its shape, and is not checked.
def _address(context: Any, builder: Any, array: types.Array, value: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array)(context, builder, value).data, [index])


@intrinsic
def load(_: Any, array: Any, start: Any) -> Lanes:
    kind = LanesType(array.dtype)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, array, *values), context.get_value_type(kind).as_pointer())
        return builder.load(pointer, align=4)

    return kind(array, types.intp), lower


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Lanes) -> Any:
    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, array, *values[:2]), values[2].type.as_pointer())
        builder.store(values[2], pointer, align=4)

    return types.void(array, types.intp, LanesType(array.dtype)), lower


@intrinsic
def gather(_: Any, array: Any, index: Lanes, offset: Any) -> Lanes:
    """The elements at `index + offset`. A plain index gives the same element in every lane."""
    kind, given = LanesType(array.dtype), INTS if index == INTS else types.int32

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        base = _address(context, builder, array, values[0], values[2])
        if given != INTS:
            return _widened(context, builder, builder.load(builder.gep(base, [values[1]])), array.dtype, kind)
        result = ir.Constant(context.get_value_type(kind), None)
        for lane in map(_INDEX, range(WIDTH)):
            element = builder.load(builder.gep(base, [builder.extract_element(values[1], lane)]))
            result = builder.insert_element(result, element, lane)
        return result

    return kind(array, given, types.intp), lower
