"""Reverse-mode differentiation: an untyped program to the untyped program for its gradients."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce

from tcgen.gradients.adjoint import Adjoint, apply
from tcgen.gradients.recurrence_rules import adjoint_recurrence, check_differentiable
from tcgen.gradients.reduction_rules import through_reduction, through_scatter
from tcgen.gradients.scalar_rules import through_call
from tcgen.notation.nodes import (
    Access,
    Assignment,
    Call,
    Expr,
    Index,
    Literal,
    Program,
    Recurrence,
    Reduce,
    Scatter,
    Subscript,
    Symbol,
    bare_access,
    outermost,
    substituted,
)
from tcgen.notation.subscripts import needed_for

_ZERO = Literal(0.0)


def differentiated(program: Program, variables: Sequence[str], results: Sequence[Symbol]) -> Program:
    """Its last operands are the seeds, one for each of `results`, and it has an output for each of `variables`."""
    sweep = _Sweep(program, variables)
    seeds = {result.name: Symbol(sweep.unused(f"d{result.written_name}"), result.shape) for result in results}
    for assignment in reversed(program.assignments):
        sweep.undo(assignment, seeds.get(assignment.target.tensor.name))
    operands = {operand.name: operand for operand in program.operands}
    outputs = [sweep.gather(operands[name], sweep.unused(f"d{name}")) for name in variables]
    checked = [access.tensor for r in program.requirements for access in (*r.holds.accesses, *r.value.accesses)]
    assignments, read = needed_for([*program.assignments, *sweep.assignments], [*outputs, *checked], sweep.models)
    # What `+=` adds to is not passed under its own name, so the gradient asks for it only if it must.
    taken = [operand for operand in program.operands if operand.name in read or operand.name not in program.updated]
    return replace(
        program,
        text=f"the gradient with respect to {' and '.join(variables)} of\n{program.text}",
        operands=(*taken, *seeds.values()),
        assignments=tuple(assignments),
        outputs=tuple(outputs),
        updated=(),
        seeds=(*program.seeds, *((seed.name, result) for result, seed in seeds.items())),
        adjoints=tuple((name, model) for name, model in sweep.models.items() if name in read),
    )


class _Sweep:
    """Goes backwards through a program, and notes for each tensor the adjoint of every place where it is read."""

    def __init__(self, program: Program, variables: Sequence[str]) -> None:
        self.assignments: list[Assignment] = []
        self.models = dict(program.adjoints)
        self._operands = {operand.name: operand for operand in program.operands}
        self._names = {*self._operands, *(a.target.tensor.written_name for a in program.assignments)}
        self._reads: dict[str, list[tuple[Access, Expr]]] = defaultdict(list)
        self._varying = set(variables)
        self._may_share = True
        for assignment in program.assignments:
            if self._varying_reads(assignment.value):
                self._varying.add(assignment.target.tensor.name)

    def unused(self, name: str) -> str:
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def undo(self, assignment: Assignment, seed: Symbol | None) -> None:
        target, tensor = assignment.target, assignment.target.tensor
        if self._reads[tensor.name]:
            seed = self.gather(tensor, self.unused(f"{tensor.written_name} adjoint"), seed)
        if seed and isinstance(assignment.value, Recurrence):
            self._undo_recurrence(target, assignment.value, seed)
        elif seed:
            value: Expr = Access(seed, target.subscripts)
            if model := self._operands.get(self.models.get(tensor.name, "")):  # this gradient is constant in its gaps
                value = apply("masked", Access(model, target.subscripts), value, _ZERO)
            adjoint: Adjoint | None = Adjoint(value, _indices_of(target))
            if adjoint and isinstance(target, Scatter):
                adjoint = through_scatter(target, assignment.value, adjoint, self._scattered)
            if adjoint:
                self._visit(assignment.value, adjoint)

    def _scattered(self, like: Scatter, value: Expr) -> Access:
        """Scatters `value` into a new tensor, and reads for each point the element that it landed on."""
        tensor = Symbol(self.unused(f"{like.tensor.written_name} {like.reducer}"), like.tensor.shape)
        self.assignments.append(Assignment(replace(like, tensor=tensor), value))
        return Access(tensor, like.subscripts)

    def _undo_recurrence(self, target: Access, recurrence: Recurrence, seed: Symbol) -> None:
        """Once the result has its whole adjoint, the body is an ordinary assignment in which the result is constant."""
        tensor, varying = target.tensor, self._varying
        if tensor.name not in varying:
            return
        check_differentiable(target, recurrence)
        whole = replace(target, tensor=Symbol(self.unused(f"{tensor.written_name} adjoint"), tensor.shape))
        adjoint, start = Adjoint(whole, _indices_of(target)), None
        if isinstance(recurrence.start, Access):  # only its pattern counts
            start = Symbol(self.unused(f"{tensor.written_name} zeros"), tensor.shape)
            self._assign(replace(target, tensor=start), _ZERO, recurrence.start.tensor)
        # No temporary can hold what depends on the adjoint while that is still being computed.
        self._varying, self._may_share, self._reads[tensor.name] = {tensor.name}, False, []
        self._visit(recurrence.body, adjoint)
        own = tuple(index._replace(name=f"{index.name}_") for index in _indices_of(target))  # apart from the body's
        seeded, started = bare_access(seed, own), bare_access(start, own) if start else None
        steps = adjoint_recurrence(seeded, recurrence.steps, self._reads[tensor.name], started)
        self._assign(bare_access(whole.tensor, own), steps)
        self._varying, self._may_share = varying - {tensor.name}, True
        self._visit(recurrence.body, adjoint)

    def gather(self, tensor: Symbol, name: str, seed: Symbol | None = None) -> Symbol:
        """Assigns the sum of the adjoints of all reads of `tensor`."""
        reads = self._reads[tensor.name]
        whole = next((access for access, _ in reads if access.is_whole), None)
        indices = outermost(_indices_of(whole) if whole else [Index("at", size) for size in tensor.shape])
        terms: list[Expr] = [bare_access(seed, indices)] if seed else []
        for access, value in reads:
            if access.is_whole:
                terms.append(substituted(value, _renaming(_indices_of(access), indices)))
            else:  # the values go where the subscripts point, and those that meet are added
                part = Symbol(self.unused(f"{name} part"), tensor.shape)
                self._assign(Access(part, access.subscripts), value, tensor)
                terms.append(bare_access(part, indices))
        total = reduce(partial(apply, "add"), terms or [_ZERO])
        self._assign(bare_access(gradient := Symbol(name, tensor.shape), indices), total, tensor)
        return gradient

    def _visit(self, node: Expr, adjoint: Adjoint) -> None:
        if not (reads := self._varying_reads(node)):
            return
        match node:
            case Access(tensor):
                self._reads[tensor.name].append((node, adjoint.summed_to(node.free).expr))
            case Reduce(_, _, body):
                adjoint = adjoint.summed_to(node.free)
                adjoint = Adjoint(adjoint.expr, adjoint.scope)  # a gate would hide the factors of a contraction
                for inner in through_reduction(node, self._shared(adjoint) if reads > 1 else adjoint):
                    self._visit(body, inner)
            case Call("masked", (pattern, value, _)):
                self._visit(value, replace(adjoint, value=apply("masked", pattern, adjoint.value, _ZERO)))
            case Call("cast", (value,), dtype):
                if dtype.kind == "f":
                    self._visit(value, adjoint)
            case Call(operator, arguments):
                varying = [n for n, argument in enumerate(arguments) if self._varying_reads(argument)]
                if len(varying) > 1 and operator in ("add", "subtract"):
                    adjoint = self._shared(adjoint.summed_to(node.free))
                for n in varying:
                    match operator, arguments[n]:
                        case "multiply", Call("exp", (exponent,)):  # its slope is the product, which may be at hand
                            self._visit(exponent, adjoint.then("multiply", node))
                            continue
                    for inner in through_call(node, n, adjoint):
                        self._visit(arguments[n], inner)

    def _varying_reads(self, node: Expr) -> int:
        return sum(access.tensor.name in self._varying for access in node.accesses)

    def _shared(self, adjoint: Adjoint) -> Adjoint:
        """Names a value that several terms will use, so that the planner can choose to compute it once."""
        if len(adjoint.value.accesses) < 2 or not self._may_share:
            return adjoint
        indices = tuple(index for index in adjoint.scope if index in adjoint.value.free)
        read = bare_access(Symbol(self.unused("adjoint "), tuple(index.dimension for index in indices)), indices)
        self._assign(read, adjoint.value)
        return replace(adjoint, value=read)

    def _assign(self, target: Access, value: Expr, model: Symbol | None = None) -> None:
        renaming = _renaming(indices := _indices_of(target), outermost(indices))
        subscripts = tuple(subscript.substituted(renaming) for subscript in target.subscripts)
        self.assignments.append(Assignment(Access(target.tensor, subscripts), substituted(value, renaming)))
        if model:
            self.models[target.tensor.name] = model.name


def _indices_of(access: Access) -> tuple[Index, ...]:
    return tuple(dict.fromkeys(index for subscript in access.subscripts for index in subscript.indices))


def _renaming(old: Iterable[Index], new: Iterable[Index]) -> dict[Index, Subscript]:
    return dict(zip(old, map(Subscript.of, new)))
