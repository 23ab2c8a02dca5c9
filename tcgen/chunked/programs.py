"""The programs that tasks run: one block of an assignment, and the combination of two partial results."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from tcgen.calls.recipe import Recipe
from tcgen.chunked.blocks import Box
from tcgen.compiler import Options
from tcgen.notation.nodes import (
    Access,
    Assignment,
    Bound,
    Call,
    Coordinate,
    Dimension,
    Expr,
    Index,
    Program,
    Reduce,
    Size,
    Subscript,
    Symbol,
    bare_access,
    substituted,
    transformed,
)
from tcgen.notation.operators import REDUCERS
from tcgen.notation.printer import show_assignment

Spans = Mapping[Index, range]  # the values that each index takes in one block

_EXTREMES = {"argmin": "min", "argmax": "max"}


class BlockProgram:
    """An assignment in the coordinates of a block, so that all blocks share one kernel.

    Each access reads an operand of its own: the window that it reaches in the block. An index used as a value has the
    block's start added, which is a scalar operand. `longest` is the most values that each index takes in any block.
    With `locates`, the value is an argmin or an argmax whose index is split.
    """

    def __init__(
        self, target: Access, value: Expr, longest: Mapping[Index, int], options: Options, locates: bool
    ) -> None:
        self._target, self._longest = target, longest
        self._dimensions: dict[Hashable, Dimension] = {}
        self._bounds: list[Bound] = []
        self.inputs: dict[Expr, Symbol] = {}  # for an access, a coordinate or a size, the operand that serves it
        steps = [Assignment(self._access(target, "result"), transformed(value, self._localised))]
        if locates and isinstance(value, Reduce):
            steps = self._located(steps[0], value.indices[0])
        # Sizes are given by name, and the user's names may repeat.
        sized = tuple(Index(f"size{n}", n) for n in self._dimensions.values())
        program = replace(_program(steps, list(self.inputs.values())), indices=sized, bounds=tuple(self._bounds))
        self.recipe = _recipe(program, target.tensor, options)

    def box(self, access: Access, spans: Spans) -> Box:
        """The window of `access` in one block."""
        return tuple(self._reach(form, spans) for form in access.subscripts)

    def sizes(self, spans: Spans) -> dict[str, int]:
        lengths: dict[Hashable, int] = {index: len(span) for index, span in spans.items()}
        lengths |= {(self._target, mode): len(span) for mode, span in enumerate(self.box(self._target, spans))}
        return {f"size{n}": lengths[owner] for owner, n in self._dimensions.items() if owner in lengths}

    def _reach(self, form: Subscript, spans: Spans) -> range:
        if not all(spans[index] for index in form.indices):
            return range(0)
        corner = form.offset + sum(times * spans[index].start for index, times in form.terms)
        ahead = sum(times * (len(spans[index]) - 1) for index, times in form.terms if times > 0)
        return range(corner - self._behind(form), corner + ahead + 1)

    def _behind(self, form: Subscript) -> int:
        """How far a subscript can run backwards. It is the same for every block, so a short one is padded."""
        return sum(-times * max(self._longest[index] - 1, 0) for index, times in form.terms if times < 0)

    def _localised(self, node: Expr) -> Expr:
        match node:
            case Access():
                local = self._access(node, f"operand{len(self.inputs)}")
                self.inputs[node] = local.tensor
                return local
            case Coordinate(form):
                return Call("add", (Coordinate(self._form(form, form.offset)), self._scalar(node)))
            case Size():
                return self._scalar(node)
            case Reduce(reducer, indices, body):
                return Reduce(reducer, tuple(map(self._index, indices)), body)
        return node

    def _located(self, step: Assignment, index: Index) -> list[Assignment]:
        """An argmin gives a global coordinate, and before it the minimum, by which blocks are compared."""
        search = step.value
        assert isinstance(search, Reduce)
        best = replace(step.target, tensor=replace(step.target.tensor, name="best"))
        place = Call("add", (search, self._scalar(Coordinate(Subscript.of(index)))))
        return [Assignment(best, replace(search, reducer=_EXTREMES[search.reducer])), Assignment(step.target, place)]

    def _scalar(self, node: Expr) -> Access:
        return Access(self.inputs.setdefault(node, Symbol(f"operand{len(self.inputs)}", ())), ())

    def _access(self, access: Access, name: str) -> Access:
        forms = tuple(self._form(form, self._behind(form)) for form in access.subscripts)
        owners = [form.bare or (access, mode) for mode, form in enumerate(access.subscripts)]
        tensor = Symbol(name, tuple(map(self._dimension, owners)))
        self._bounds += [Bound(tensor, n, forms[n]) for n, form in enumerate(access.subscripts) if not form.bare]
        return Access(tensor, forms)

    def _form(self, form: Subscript, offset: int) -> Subscript:
        return Subscript(tuple((self._index(index), times) for index, times in form.terms), offset)

    def _index(self, index: Index) -> Index:
        """Indices of one size may have blocks of unlike sizes, so each has a dimension of its own."""
        return Index(index.name, self._dimension(index))

    def _dimension(self, owner: Hashable) -> Dimension:
        return self._dimensions.setdefault(owner, len(self._dimensions))


def combination(reducer: str, result: Symbol, options: Options) -> Recipe:
    """Joins the partial results of two neighbouring runs of blocks, by the reducer's own operator."""
    indices = tuple(Index(f"i{mode}", mode) for mode in range(len(result.shape)))
    operator = REDUCERS[reducer].operator

    def whole(name: str) -> Access:
        return bare_access(Symbol(name, tuple(range(len(indices)))), indices)

    left, right = operands = whole("left"), whole("right")
    steps = [Assignment(whole("result"), Call(operator, operands))]
    inputs = [left, right]
    if reducer in _EXTREMES:  # the left wins a tie, and the first NaN wins over all
        left_place, right_place = whole("left_place"), whole("right_place")
        first_nan = Call("greater", (Call("isnan", (right,)), Call("isnan", (left,))))
        is_better = Call("logical_or", (Call(operator, (right, left)), first_nan))
        steps = [
            Assignment(whole("best"), Call("where", (is_better, right, left))),
            Assignment(whole("result"), Call("where", (is_better, right_place, left_place))),
        ]
        inputs = [left, left_place, right, right_place]
    program = replace(_program(steps, [access.tensor for access in inputs]), indices=indices)
    return _recipe(program, result, replace(options, order=()))


def _program(steps: Sequence[Assignment], operands: Sequence[Symbol]) -> Program:
    assignments = tuple(Assignment(step.target, substituted(step.value, {})) for step in steps)
    results = tuple(step.target.tensor for step in steps)
    return Program("\n".join(map(show_assignment, assignments)), tuple(operands), assignments, results, ())


def _recipe(program: Program, result: Symbol, options: Options) -> Recipe:
    """All is declared of the result, so that its blocks are alike whatever those of the operands are."""
    names = tuple(output.name for output in program.outputs)
    formats = dict.fromkeys(names, result.format)
    several = names if len(names) > 1 else None
    return Recipe(program, formats, {"result": result.dtype}, {"result": result.fill}, several, options)
