"""Moves SIMD lanes to and from memory. No index or address is checked.

Every array here is contiguous, holds float32 or int32 unless it says otherwise, and is indexed as if it were flat.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from vlashift.envs.mujoco.rendering.fast.kernels.records import TILE_SIDE
from vlashift.envs.mujoco.rendering.fast.kernels.simd import INTS, LANE_COUNT, Lanes, LanesType, emit_broadcast

_INT8 = ir.IntType(8)
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
_QUAD = 4
"""Vector instructions shuffle most cheaply within runs of this many lanes."""


def _emit_address(context: Any, builder: Any, array_type: types.Array, array: Any, index: Any) -> Any:
    """Emit a pointer to the element at a flat index."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.gep(data, [index])


def _emit_load(builder: Any, address: Any, element_type: Any, count: int) -> Any:
    """Emit a load of consecutive elements as one vector."""
    return builder.load(builder.bitcast(address, ir.VectorType(element_type, count).as_pointer()), align=1)


def _emit_store(builder: Any, address: Any, vector: Any) -> None:
    """Emit a store of a vector at any address."""
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)


def _emit_shuffle(builder: Any, first: Any, second: Any, picks: Iterable[int]) -> Any:
    """Emit a vector of some elements of two vectors, which are numbered as if the two were joined."""
    indices = list(picks)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(indices)), indices))


def _emit_concatenation(builder: Any, vectors: Sequence[Any]) -> Any:
    """Emit one vector that joins several of one length, of which there are a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    first = _emit_concatenation(builder, vectors[: len(vectors) // 2])
    second = _emit_concatenation(builder, vectors[len(vectors) // 2 :])
    return _emit_shuffle(builder, first, second, range(2 * first.type.count))


def _emit_quad_shuffle(builder: Any, first: Any, second: Any, picks: Sequence[int]) -> Any:
    """Emit the same shuffle in each quad of two runs of lanes. The picks from 4 to 7 are the second's."""
    offsets = [pick % _QUAD + LANE_COUNT * (pick // _QUAD) for pick in picks]
    starts = range(0, LANE_COUNT, _QUAD)
    return _emit_shuffle(builder, first, second, (start + offset for start in starts for offset in offsets))


def _emit_transpose(builder: Any, rows: Sequence[Any]) -> list[Any]:
    """Emit the transpose of each 4 by 4 block that the quads of four runs of lanes make up."""
    columns = []
    for interleaving in ((0, 4, 1, 5), (2, 6, 3, 7)):
        upper = _emit_quad_shuffle(builder, rows[0], rows[1], interleaving)
        lower = _emit_quad_shuffle(builder, rows[2], rows[3], interleaving)
        columns += [_emit_quad_shuffle(builder, upper, lower, picks) for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]
    return columns


def _emit_lane_values(builder: Any, lanes: Any) -> list[Any]:
    """Emit each lane as a plain number."""
    return [builder.extract_element(lanes, _INT32(lane)) for lane in range(LANE_COUNT)]


@intrinsic
def array_at(_: Any, address: Any, dtype: Any) -> Any:
    """Return the flat array with a NumPy `dtype` that starts at an address. Its length is unknown, and reads as 0."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(array_type)(context, builder)
        size = _INT64(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))
        data = builder.inttoptr(values[0], array.data.type)
        context.populate_array(array, data=data, shape=[_INT64(0)], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return array_type(types.int64, dtype), lower


@intrinsic
def load(_: Any, array: Any, start: Any) -> Lanes:
    """Read `LANE_COUNT` consecutive elements of `array`, from the index `start` on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _emit_address(context, builder, array, values[0], values[1])
        return _emit_load(builder, address, context.get_value_type(array.dtype), LANE_COUNT)

    return LanesType(array.dtype)(array, types.intp), lower


@intrinsic
def load_broadcast(_: Any, array: Any, index: Any) -> Lanes:
    """Read one element of `array` into every lane."""
    lanes_type = LanesType(array.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = builder.load(_emit_address(context, builder, array, values[0], values[1]))
        return emit_broadcast(context, builder, element, array.dtype, lanes_type)

    return lanes_type(array, types.intp), lower


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Lanes) -> Any:
    """Write `LANE_COUNT` consecutive elements of `array`, from the index `start` on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _emit_store(builder, _emit_address(context, builder, array, values[0], values[1]), values[2])

    return types.void(array, types.intp, LanesType(array.dtype)), lower


@intrinsic
def gather_four(_: Any, array: Any, index: Lanes, offset: Any) -> Lanes:
    """Read the four elements from `index + offset` on for each lane, and return them as four runs of lanes.

    Args:
        array: The array to read.
        index: An index for each lane, or one plain index for all of them.
        offset: A plain number to add to every index.
    """
    lanes_type = LanesType(array.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        base = _emit_address(context, builder, array, values[0], values[2])
        if index == INTS:
            addresses = [builder.gep(base, [builder.zext(i, _INT64)]) for i in _emit_lane_values(builder, values[1])]
            quads = [_emit_load(builder, address, context.get_value_type(array.dtype), _QUAD) for address in addresses]
            fields = _emit_transpose(builder, [_emit_concatenation(builder, quads[row::_QUAD]) for row in range(_QUAD)])
        else:
            first = builder.gep(base, [values[1]])
            elements = [builder.load(builder.gep(first, [_INT64(field)])) for field in range(_QUAD)]
            fields = [emit_broadcast(context, builder, element, array.dtype, lanes_type) for element in elements]
        return context.make_tuple(builder, signature.return_type, fields)

    return types.UniTuple(lanes_type, _QUAD)(array, INTS if index == INTS else types.intp, types.intp), lower


@intrinsic
def scatter_four(_: Any, array: Any, index: Lanes, offset: Any, fields: Any) -> Any:
    """Write four runs of lanes to `array`, so that each lane fills the four elements from `index + offset` on."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        base = _emit_address(context, builder, array, values[0], values[2])
        rows = _emit_transpose(builder, [builder.extract_value(values[3], field) for field in range(_QUAD)])
        for lane, start in enumerate(_emit_lane_values(builder, values[1])):
            block, row = divmod(lane, _QUAD)
            quad = _emit_shuffle(builder, rows[row], rows[row], range(_QUAD * block, _QUAD * (block + 1)))
            _emit_store(builder, builder.gep(base, [builder.zext(start, _INT64)]), quad)

    return types.void(array, INTS, types.intp, types.UniTuple(LanesType(array.dtype), _QUAD)), lower


@intrinsic
def load_block(_: Any, flags: Any, start: Any, stride: Any) -> Any:
    """Read a square of booleans, one for each lane, and return them as the bits of a number.

    Args:
        flags: An array of booleans, stored row by row.
        start: The index of the square's top left element.
        stride: The number of elements in a row of the array.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        base = _emit_address(context, builder, flags, values[0], values[1])
        addresses = [builder.gep(base, [builder.mul(values[2], _INT64(row))]) for row in range(TILE_SIDE)]
        block = _emit_concatenation(builder, [_emit_load(builder, address, _INT8, TILE_SIDE) for address in addresses])
        mask = builder.icmp_unsigned("!=", block, ir.Constant(block.type, None))
        return builder.zext(builder.bitcast(mask, ir.IntType(LANE_COUNT)), _INT64)

    return types.int64(flags, types.intp, types.intp), lower


@intrinsic
def store_addresses(_: Any, array: Any, start: Any, base: tuple[Lanes, Lanes], index: Lanes) -> Any:
    """Write, for each lane, the address of an element in an int32 array of the lane's own.

    Args:
        array: The int64 array to write to.
        start: The index in it of the first address.
        base: The low and the high 32 bits of the address of each lane's array.
        index: The index of each lane's element.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        words = ir.VectorType(_INT64, LANE_COUNT)
        low, high = (builder.zext(builder.extract_value(values[2], half), words) for half in range(2))
        origin = builder.or_(low, builder.shl(high, ir.Constant(words, [32] * LANE_COUNT)))
        offset = builder.shl(builder.zext(values[3], words), ir.Constant(words, [2] * LANE_COUNT))
        _emit_store(builder, _emit_address(context, builder, array, values[0], values[1]), builder.add(origin, offset))

    return types.void(array, types.intp, types.UniTuple(INTS, 2), INTS), lower


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask the processor to bring the memory at an address into its cache, without waiting for it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[0], _INT8.as_pointer())
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], function_type)
        # These three say that it is for reading, that it goes to the nearest cache, and that it is data.
        builder.call(function, [pointer, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(types.int64), lower


@intrinsic
def dereference(_: Any, array: Any, start: Any) -> Any:
    """Replace `LANE_COUNT` addresses in an int64 `array`, from `start` on, by the two int32 that each points at."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        base = _emit_address(context, builder, array, values[0], values[1])
        for lane in range(LANE_COUNT):
            slot = builder.gep(base, [_INT64(lane)])
            builder.store(builder.load(builder.inttoptr(builder.load(slot), _INT64.as_pointer()), align=4), slot)

    return types.void(array, types.intp), lower


@intrinsic
def load_pairs(_: Any, array: Any, start: Any) -> Lanes:
    """Read `LANE_COUNT` elements of an int64 `array`, from `start` on, and return their two halves as int32 lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _emit_address(context, builder, array, values[0], values[1])
        halves = _emit_load(builder, address, _INT32, 2 * LANE_COUNT)
        fields = [_emit_shuffle(builder, halves, halves, range(half, 2 * LANE_COUNT, 2)) for half in range(2)]
        return context.make_tuple(builder, signature.return_type, fields)

    return types.UniTuple(INTS, 2)(array, types.intp), lower


@intrinsic
def store_tile(_: Any, image: Any, start: Any, stride: Any, tile: Lanes) -> Any:
    """Write a tile into an image that is stored row by row.

    Args:
        image: An array of the tile's type, or else of uint8, which takes the red, green and blue of packed colours.
        start: The index of the tile's first element in the image.
        stride: The number of elements in a row of the image.
        tile: The pixels.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        base = _emit_address(context, builder, image, values[0], values[1])
        elements = values[3]
        picks = list(range(LANE_COUNT))
        if image.dtype == types.uint8:
            elements = builder.bitcast(elements, ir.VectorType(_INT8, 4 * LANE_COUNT))
            picks = [4 * lane + channel for lane in picks for channel in range(3)]
        row_length = len(picks) // TILE_SIDE
        for row in range(TILE_SIDE):
            part = _emit_shuffle(builder, elements, elements, picks[row * row_length : (row + 1) * row_length])
            _emit_store(builder, builder.gep(base, [builder.mul(values[2], _INT64(row))]), part)

    return types.void(image, types.intp, types.intp, tile), lower
