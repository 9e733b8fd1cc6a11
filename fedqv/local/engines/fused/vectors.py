"""A float32 vector type for Numba, in portable LLVM: 16 lanes are one AVX-512 register, two of AVX2 or four of NEON.

Vectors take `+`, `-` and `*`, with each other or with numbers. A tuple of vectors stays in registers.

Memory is addressed by a C-contiguous array and a tuple of indices, in which missing ones are zero. An access may run
on past its row, but never past the array, and `NUMBA_BOUNDSCHECK=1` checks that. An `axis`, a `count` or a number of
`lanes` must be a constant.

Each intrinsic returns its signature and a function that emits its instructions; `_` is Numba's typing context.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

_primitive: Callable[..., Any] = intrinsic(prefer_literal=True)
_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_MAY_FUSE = ("contract",)


class Vector(types.Type):
    def __init__(self, lanes: int = LANES) -> None:
        self.lanes = lanes
        super().__init__(name=f"float32x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.lanes))


class _Emitter:
    """The instructions that the primitives share."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def shuffle(self, first: Any, second: Any, lanes: Any) -> Any:
        lanes = list(lanes)
        return self.builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes))

    def splat(self, number: Any, lanes: int) -> Any:
        single = self.builder.insert_element(ir.Constant(ir.VectorType(_FLOAT, 1), None), number, _INT32(0))
        return self.shuffle(single, single, [0] * lanes)

    def vector(self, value: Any, kind: Any, lanes: int) -> Any:
        if isinstance(kind, Vector):
            return value
        return self.splat(self.context.cast(self.builder, value, kind, types.float32), lanes)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        function = cgutils.get_or_insert_function(
            self.builder.module, ir.FunctionType(a.type, [a.type] * 3), f"llvm.fmuladd.v{a.type.count}f32"
        )
        return self.builder.call(function, [a, b, c])

    def pointer(self, signature: Any, values: Any, lanes: int, axis: int = 0, step: int = 0) -> Any:
        """To `lanes` numbers in the array (argument 0), `step` places along `axis` from the index (argument 1)."""
        context, builder = self.context, self.builder
        array_kind, index_kind = signature.args[:2]
        array = context.make_array(array_kind)(context, builder, values[0])
        index = [
            context.cast(builder, value, kind, types.int64)
            for value, kind in zip(self.unpack(values[1]), index_kind, strict=True)
        ]
        index += [_INT64(0)] * (array_kind.ndim - len(index))
        index[axis] = builder.add(index[axis], _INT64(step))
        offset, size = _INT64(0), _INT64(1)
        for place, length in zip(index, self.unpack(array.shape), strict=True):
            offset, size = builder.add(builder.mul(offset, length), place), builder.mul(size, length)
        if context.enable_boundscheck:
            last = builder.add(offset, _INT64(lanes - 1))
            outside = builder.or_(builder.icmp_unsigned(">=", offset, size), builder.icmp_unsigned(">=", last, size))
            with cgutils.if_unlikely(builder, outside):
                context.call_conv.return_user_exc(builder, IndexError, ("a vector is out of bounds",))
        vector = ir.VectorType(context.get_data_type(array_kind.dtype), lanes)
        return builder.bitcast(builder.gep(array.data, [offset], inbounds=True), vector.as_pointer())

    def run(self, signature: Any, values: Any, lanes: int, axis: int = 0, step: int = 0) -> Any:
        return self.builder.load(self.pointer(signature, values, lanes, axis, step), align=4)

    def number(self, signature: Any, values: Any, axis: int = 0, step: int = 0) -> Any:
        pointer = self.pointer(signature, values, 1, axis, step)
        return self.builder.load(self.builder.bitcast(pointer, _FLOAT.as_pointer()))

    def load(self, signature: Any, values: Any, axis: int = 0, step: int = 0) -> Any:
        array, index = signature.args[:2]
        if len(index) < array.ndim:
            return self.run(signature, values, LANES, axis, step)
        return self.splat(self.number(signature, values, axis, step), LANES)

    def store(self, signature: Any, values: Any, vector: Any, axis: int = 0, step: int = 0) -> None:
        if signature.args[0].dtype == types.uint32:
            vector = self.builder.fptosi(vector, ir.VectorType(_INT32, vector.type.count))
        self.builder.store(vector, self.pointer(signature, values, vector.type.count, axis, step), align=4)

    def unpack(self, values: Any) -> list[Any]:
        return cgutils.unpack_tuple(self.builder, values)

    def pack(self, vectors: list[Any]) -> Any:
        return cgutils.pack_array(self.builder, vectors)


def _emits(signature: Any, emit: Callable[[_Emitter, Any, Any], Any]) -> Any:
    """An intrinsic's result, from a function of (emitter, signature, argument values)."""

    def generate(context: Any, builder: Any, actual: Any, values: Any) -> Any:
        result = emit(_Emitter(context, builder), actual, values)
        return context.get_dummy_value() if signature.return_type == types.void else result

    return signature, generate


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def typer(_: Any) -> Any:
        return lambda a, b: next((kind for kind in (a, b) if isinstance(kind, Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitter, lanes = _Emitter(context, builder), signature.return_type.lanes
        operands = [emitter.vector(value, kind, lanes) for value, kind in zip(values, signature.args, strict=True)]
        return getattr(builder, instruction)(*operands, flags=_MAY_FUSE)

    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(operation, *kinds)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@_primitive
def splat(_: Any, number: Any) -> Any:
    """The number in every lane."""
    return _emits(Vector()(number), lambda e, s, v: e.vector(v[0], number, LANES))


@_primitive
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector at the index. An index that names a single number gives that number in every lane."""
    return _emits(Vector()(array, index), lambda e, s, v: e.load(s, v))


@_primitive
def loads(_: Any, array: Any, index: Any, axis: Any, count: Any) -> Any:
    """A tuple of `count` loads, from the index onwards along the axis."""
    return _emits(
        types.UniTuple(Vector(), count.literal_value)(array, index, axis, count),
        lambda e, s, v: e.pack([e.load(s, v, axis.literal_value, step) for step in range(count.literal_value)]),
    )


@_primitive
def number(_: Any, array: Any, index: Any) -> Any:
    """The single number at the index."""
    return _emits(types.float32(array, index), lambda e, s, v: e.number(s, v))


@_primitive
def load_run(_: Any, array: Any, index: Any) -> Any:
    """The 16 consecutive numbers from the index onwards, which may start anywhere."""
    return _emits(Vector()(array, index), lambda e, s, v: e.run(s, v, LANES))


@_primitive
def load_runs(_: Any, array: Any, index: Any, axis: Any, count: Any, lanes: Any) -> Any:
    """A tuple of `count` runs of `lanes` numbers each, from the index onwards along the axis."""
    steps, width = range(count.literal_value), lanes.literal_value
    return _emits(
        types.UniTuple(Vector(width), len(steps))(array, index, axis, count, lanes),
        lambda e, s, v: e.pack([e.run(s, v, width, axis.literal_value, step) for step in steps]),
    )


@_primitive
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write the lanes from the index onwards; into a uint32 array, as whole numbers."""
    return _emits(types.void(array, index, vector), lambda e, s, v: e.store(s, v, v[2]))


@_primitive
def stores(_: Any, array: Any, index: Any, axis: Any, vectors: Any) -> Any:
    """Store a tuple of vectors in order, from the index onwards along the axis."""

    def emit(e: _Emitter, signature: Any, values: Any) -> None:
        for step, vector in enumerate(e.unpack(values[3])):
            e.store(signature, values, vector, axis.literal_value, step)

    return _emits(types.void(array, index, axis, vectors), emit)


@_primitive
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line at the index, without waiting for it."""

    def emit(e: _Emitter, signature: Any, values: Any) -> None:
        address = e.builder.bitcast(e.pointer(signature, values, 1), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        for_reading, into_second_level, as_data = _INT32(0), _INT32(2), _INT32(1)
        function = e.builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        e.builder.call(function, [address, for_reading, into_second_level, as_data])

    return _emits(types.void(array, index), emit)


@_primitive
def dot(_: Any, first: Any, second: Any) -> Any:
    """Lane by lane, the sum of `first[i] * second[i]`, as far as the shorter tuple goes."""

    def emit(e: _Emitter, signature: Any, values: Any) -> Any:
        pairs = list(zip(e.unpack(values[0]), e.unpack(values[1]), strict=False))
        chains = 2 if len(pairs) > 5 else 1  # One long chain would wait on itself.
        sums = [e.builder.fmul(a, b) for a, b in pairs[:chains]]
        for number, (a, b) in enumerate(pairs[chains:]):
            sums[number % chains] = e.multiply_add(a, b, sums[number % chains])
        return e.builder.fadd(*sums) if chains == 2 else sums[0]

    return _emits(first.dtype(first, second), emit)


@_primitive
def add_scaled(_: Any, sums: Any, scale: Any, vectors: Any) -> Any:
    """The tuple of `sums[i] + scale * vectors[i]`, where the scale is a vector or a number."""

    def emit(e: _Emitter, signature: Any, values: Any) -> Any:
        factor = e.vector(values[1], scale, sums.dtype.lanes)
        pairs = zip(e.unpack(values[0]), e.unpack(values[2]), strict=True)
        return e.pack([e.multiply_add(factor, vector, so_far) for so_far, vector in pairs])

    return _emits(sums(sums, scale, vectors), emit)


@_primitive
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if a > b else otherwise`. Each argument is a vector or a number."""

    def emit(e: _Emitter, signature: Any, values: Any) -> Any:
        left, right, *choices = (e.vector(*pair, LANES) for pair in zip(values, signature.args, strict=True))
        return e.builder.select(e.builder.fcmp_ordered(">", left, right), *choices)

    return _emits(Vector()(a, b, then, otherwise), emit)


@_primitive
def positive_lanes(_: Any, vector: Any) -> Any:
    """An integer with a bit set for each lane above zero."""

    def emit(e: _Emitter, signature: Any, values: Any) -> Any:
        above = e.builder.fcmp_ordered(">", values[0], ir.Constant(values[0].type, None))
        return e.builder.zext(e.builder.bitcast(above, ir.IntType(vector.lanes)), _INT64)

    return _emits(types.int64(vector), emit)


@_primitive
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest set bit of an integer that is not zero."""
    return _emits(types.uint64(types.int64), lambda e, s, v: e.builder.cttz(v[0], cgutils.true_bit))


@_primitive
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, in a fixed order."""

    def emit(e: _Emitter, signature: Any, values: Any) -> Any:
        (sums,) = values
        while half := sums.type.count // 2:
            sums = e.builder.fadd(e.shuffle(sums, sums, range(half)), e.shuffle(sums, sums, range(half, 2 * half)))
        return e.builder.extract_element(sums, _INT32(0))

    return _emits(types.float32(vector), emit)


@_primitive
def join(_: Any, quarters: Any) -> Any:
    """Four vectors of four lanes, end to end."""

    def emit(e: _Emitter, signature: Any, values: Any) -> Any:
        a, b, c, d = e.unpack(values[0])
        return e.shuffle(e.shuffle(a, b, range(8)), e.shuffle(c, d, range(8)), range(LANES))

    return _emits(Vector()(quarters), emit)


@_primitive
def transpose(_: Any, rows: Any) -> Any:
    """The columns of a tuple of 16 vectors."""

    def emit(e: _Emitter, signature: Any, values: Any) -> Any:
        vectors = e.unpack(values[0])
        for bit in 8, 4, 2, 1:  # Swap this bit of the row's number with the same bit of the lane's.
            low = [lane - bit + LANES if lane & bit else lane for lane in range(LANES)]
            high = [lane + bit for lane in low]
            vectors = [
                e.shuffle(vectors[row & ~bit], vectors[row | bit], high if row & bit else low) for row in range(LANES)
            ]
        return e.pack(vectors)

    return _emits(rows(rows), emit)
