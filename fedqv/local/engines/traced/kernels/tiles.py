"""The innermost loops, in portable LLVM vectors that fill the processor's registers.

Weights lie in panels of BLOCK × BLOCK numbers. A *place* is a pair of an array and a number of elements from its
start. A `width` is BLOCK or half of it, and must be a constant. `_` is Numba's typing context.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

BLOCK = 64
HALF_BLOCK = BLOCK // 2
PANEL = BLOCK * BLOCK
PRODUCT_ROWS = 5
GRADIENT_ROWS = 4
TERMS = 5

_primitive: Callable[..., Any] = intrinsic(prefer_literal=True)
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_CACHE_LINE = 64


class _Emitter:
    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder = context, builder
        self.arguments = [self._argument(*pair) for pair in zip(signature.args, values, strict=True)]
        self.number = self.arguments[0].type.pointee
        self.size = context.get_abi_sizeof(self.number)
        features = context.codegen().magic_tuple()[2].split(",")
        # A tile's sums take 20 of the 32 registers of AVX-512 and NEON, and 10 of the 16 of AVX.
        register, self.across = (64, 4) if "+avx512f" in features else (32, 2) if "+avx" in features else (16, 4)
        self.lanes = register // self.size
        self.vector = ir.VectorType(self.number, self.lanes)

    def _argument(self, kind: Any, value: Any) -> Any:
        """A place as a pointer, and an integer as int64."""
        if not isinstance(kind, types.Tuple):
            return self.context.cast(self.builder, value, kind, types.int64)
        array, offset = cgutils.unpack_tuple(self.builder, value)
        data = self.context.make_array(kind.types[0])(self.context, self.builder, array).data
        return self.at(data, self._argument(kind.types[1], offset))

    def at(self, pointer: Any, offset: Any, times: int = 1) -> Any:
        offset = _INT64(offset) if isinstance(offset, int) else offset
        return self.builder.gep(pointer, [self.builder.mul(offset, _INT64(times))])

    def listed(self, pointer: Any, offsets: Any, row: Any) -> Any:
        """The pointer, moved by one entry of a table of offsets."""
        return self.at(pointer, self.builder.load(self.at(offsets, row)))

    def load(self, pointer: Any) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, self.vector.as_pointer()), align=self.size)

    def store(self, vector: Any, pointer: Any) -> None:
        self.builder.store(vector, self.builder.bitcast(pointer, self.vector.as_pointer()), align=self.size)

    def shuffle(self, first: Any, second: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes))

    def splat(self, pointer: Any) -> Any:
        single = self.builder.insert_element(self.vector(None), self.builder.load(pointer), _INT32(0))
        return self.shuffle(single, single, [0] * self.lanes)

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        name, kind = f"llvm.fmuladd.v{self.lanes}f{8 * self.size}", ir.FunctionType(self.vector, [self.vector] * 3)
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), [a, b, c])

    def prefetch(self, pointer: Any, count: int) -> None:
        """Ask for `count` numbers without waiting for them. An address past an array's end does no harm."""
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = self.builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        for_reading, into_second_level, as_data = _INT32(0), _INT32(2), _INT32(1)
        for offset in range(0, count, _CACHE_LINE // self.size):
            address = self.builder.bitcast(self.at(pointer, offset), cgutils.voidptr_t)
            self.builder.call(function, [address, for_reading, into_second_level, as_data])

    def add_outer_products(
        self, targets: list[Any], used: Any, width: int, depth: Any, operands: Callable[[Any], tuple[list[Any], Any]]
    ) -> None:
        """Add Σₖ numbers[row] · run to the first `used` targets, where `operands(k)` points to numbers and run."""
        builder = self.builder
        across = range(0, min(width, self.across * self.lanes), self.lanes)
        sums = [[cgutils.alloca_once(builder, self.vector) for _ in across] for _ in targets]
        with cgutils.for_range_slice(builder, _INT64(0), _INT64(width), _INT64(across.stop)) as (column, _):
            for total in (total for row in sums for total in row):
                builder.store(self.vector(None), total)
            with cgutils.for_range(builder, depth) as loop:
                numbers, run = operands(loop.index)
                vectors = [self.load(self.at(self.at(run, column), lane)) for lane in across]
                for number, row in zip(numbers, sums, strict=True):
                    factor = self.splat(number)
                    for vector, total in zip(vectors, row, strict=True):
                        builder.store(self.multiply_add(factor, vector, builder.load(total)), total)
            for index, (target, row) in enumerate(zip(targets, sums, strict=True)):
                with builder.if_then(builder.icmp_signed("<", _INT64(index), used), likely=True):
                    for lane, total in zip(across, row, strict=True):
                        pointer = self.at(self.at(target, column), lane)
                        self.store(builder.fadd(self.load(pointer), builder.load(total)), pointer)


def _emits(arguments: tuple[Any, ...], emit: Callable[..., None]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emitter = _Emitter(context, builder, signature, values)
        emit(emitter, *emitter.arguments)
        return context.get_dummy_value()

    return types.void(*arguments), generate


@_primitive
def add_product(
    _: Any, target: Any, writes: Any, source: Any, reads: Any, rows: Any, panel: Any, depth: Any, soon: Any, width: Any
) -> Any:
    """For up to PRODUCT_ROWS rows r: target[writes[r] + j] += Σₖ source[reads[r] + k] · panel[k, j].

    Meanwhile it fetches half a panel from the place `soon`.
    """

    def emit(e: _Emitter, *arguments: Any) -> None:
        target, writes, source, reads, rows, panel, depth, soon, _ = arguments
        # A short tile repeats its first row, and does not store the copies.
        numbers = [_INT64(row) for row in range(PRODUCT_ROWS)]
        numbers = [e.builder.select(e.builder.icmp_signed("<", row, rows), row, _INT64(0)) for row in numbers]
        sources = [e.listed(source, reads, row) for row in numbers]

        def operands(k: Any) -> tuple[list[Any], Any]:
            e.prefetch(e.at(soon, k, HALF_BLOCK), HALF_BLOCK)
            return [e.at(row, k) for row in sources], e.at(panel, k, BLOCK)

        targets = [e.listed(target, writes, row) for row in numbers]
        e.add_outer_products(targets, rows, width.literal_value, depth, operands)

    return _emits((target, writes, source, reads, rows, panel, depth, soon, width), emit)


@_primitive
def add_gradient(
    _: Any, panel: Any, source: Any, reads: Any, above: Any, writes: Any, rows: Any, soon: Any, width: Any
) -> Any:
    """For GRADIENT_ROWS values of k: panel[k, j] += Σᵣ source[reads[r] + k] · above[writes[r] + j].

    It first asks for as much of a panel from the place `soon`.
    """

    def emit(e: _Emitter, *arguments: Any) -> None:
        panel, source, reads, above, writes, rows, soon, _ = arguments
        e.prefetch(soon, GRADIENT_ROWS * BLOCK)

        def operands(row: Any) -> tuple[list[Any], Any]:
            inputs = e.listed(source, reads, row)
            return [e.at(inputs, k) for k in range(GRADIENT_ROWS)], e.listed(above, writes, row)

        targets = [e.at(panel, k, BLOCK) for k in range(GRADIENT_ROWS)]
        e.add_outer_products(targets, _INT64(GRADIENT_ROWS), width.literal_value, rows, operands)

    return _emits((panel, source, reads, above, writes, rows, soon, width), emit)


@_primitive
def transpose_panel(_: Any, target: Any, panel: Any) -> Any:
    """target[j, k] = panel[k, j]."""

    def emit(e: _Emitter, target: Any, panel: Any) -> None:
        lanes, squares = e.lanes, (_INT64(0), _INT64(BLOCK), _INT64(e.lanes))
        with (
            cgutils.for_range_slice(e.builder, *squares) as (top, _),
            cgutils.for_range_slice(e.builder, *squares) as (left, _),
        ):
            corner, mirrored = e.at(e.at(panel, top, BLOCK), left), e.at(e.at(target, left, BLOCK), top)
            rows = [e.load(e.at(corner, row, BLOCK)) for row in range(lanes)]
            # Interleaving the upper rows with the lower ones, log₂(lanes) times over, is a transposition.
            halves = [[half + lane // 2 + lane % 2 * lanes for lane in range(lanes)] for half in (0, lanes // 2)]
            for _ in range(lanes.bit_length() - 1):
                pairs = zip(rows, rows[lanes // 2 :], strict=False)
                rows = [e.shuffle(upper, lower, half) for upper, lower in pairs for half in halves]
            for row, vector in enumerate(rows):
                e.store(vector, e.at(mirrored, row, BLOCK))

    return _emits((target, panel), emit)


@_primitive
def combine(_: Any, target: Any, source: Any, reads: Any, factors: Any, run: Any) -> Any:
    """target[j] = Σᵢ factors[i] · source[reads[i] + j] over TERMS values of i, for a run of whole half blocks."""

    def emit(e: _Emitter, target: Any, source: Any, reads: Any, factors: Any, run: Any) -> None:
        terms = [(e.splat(e.at(factors, term)), e.listed(source, reads, term)) for term in range(TERMS)]
        with cgutils.for_range_slice(e.builder, _INT64(0), run, _INT64(HALF_BLOCK)) as (column, _):
            for lane in range(0, HALF_BLOCK, e.lanes):
                total = e.vector(None)
                for factor, row in terms:
                    total = e.multiply_add(factor, e.load(e.at(e.at(row, column), lane)), total)
                e.store(total, e.at(e.at(target, column), lane))

    return _emits((target, source, reads, factors, run), emit)


@_primitive
def largest(_: Any, target: Any, source: Any, reads: Any, count: Any, run: Any) -> Any:
    """target[j] = maxᵢ source[reads[i] + j] over `count` values of i, for a run of whole half blocks. NaN wins."""

    def emit(e: _Emitter, target: Any, source: Any, reads: Any, count: Any, run: Any) -> None:
        builder, lanes = e.builder, range(0, HALF_BLOCK, e.lanes)
        bests = [cgutils.alloca_once(builder, e.vector) for _ in lanes]
        with cgutils.for_range_slice(builder, _INT64(0), run, _INT64(HALF_BLOCK)) as (column, _):
            for best in bests:
                builder.store(e.vector([e.number(-math.inf)] * e.lanes), best)
            with cgutils.for_range(builder, count) as loop:
                row = e.listed(e.at(source, column), reads, loop.index)
                for lane, best in zip(lanes, bests, strict=True):
                    value, so_far = e.load(e.at(row, lane)), builder.load(best)
                    larger = builder.select(builder.fcmp_ordered(">", value, so_far), value, so_far)
                    builder.store(builder.select(builder.fcmp_unordered("uno", value, value), value, larger), best)
            for lane, best in zip(lanes, bests, strict=True):
                e.store(builder.load(best), e.at(e.at(target, column), lane))

    return _emits((target, source, reads, count, run), emit)
