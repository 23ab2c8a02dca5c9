"""Lowers a whole plan to the kernel's function: checks of the arguments, the stages, and the clean-up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.prune import pruned
from tcgen.lower.bands import write_band
from tcgen.lower.frame import Frame
from tcgen.lower.functions import Functions
from tcgen.lower.interface import Interface, Parameter
from tcgen.lower.memory import Memory
from tcgen.lower.passes import Passes
from tcgen.lower.sizes import derived_sizes, too_long
from tcgen.lower.writers import write
from tcgen.lower.writers.layouts import write_laid_out
from tcgen.nest.bands import bands_of, whole_band
from tcgen.nest.nodes import Nest
from tcgen.notation.nodes import Bound, Dimension, Symbol
from tcgen.plan.layouts import LaidOut
from tcgen.plan.nodes import Plan, Refusal
from tcgen.plan.printer import show_stage

OK, BAD_SHAPE, BAD_VALUE = cn.Const("TCGEN_OK"), cn.Const("TCGEN_BAD_SHAPE"), cn.Const("TCGEN_BAD_VALUE")
BAD_OPERAND = cn.Const("TCGEN_BAD_OPERAND")


@dataclass(frozen=True)
class Lowered:
    interface: Interface
    functions: tuple[cn.Function, ...]  # the kernel is the last; the others are static
    global_names: tuple[str, ...]
    values: Mapping[Symbol, cn.Var]  # of each parameter, as the functions know them


def lower(plan: Plan, nests: Sequence[Nest], interface: Interface) -> Lowered:
    frame, memory, name = Frame(plan), Memory(), interface.name
    functions = Functions(frame, name, interface.global_names)
    fault = cn.Var("fault", "int64_t *")
    passes_of = partial(Passes, frame, memory, functions)
    stages = [
        _band(passes_of(whole_band(band)), band) if band[1:] else _stage(passes_of(band[0]), fault)
        for band in bands_of(nests)
    ]
    arguments = {parameter: _argument(frame, parameter) for parameter in interface.parameters}
    structs = {parameter: argument for parameter, argument in arguments.items() if parameter.struct}
    sizes = [frame.size(dimension) for _, dimension in interface.sizes]

    def members(parameter: Parameter) -> list[tuple[cn.Member, cn.Var]]:
        return [
            (cn.Member(structs[parameter], name), array)
            for name, array in frame.arrays(parameter.tensor).members.items()
        ]

    given = [
        cn.Declare(array, member)
        for p in structs
        for member, array in members(p)
        if not p.is_allocated and (member.name == "vals" or not p.pattern_owner)
    ]
    missing = [c.negation(cn.Member(argument, "vals")) for p, argument in structs.items() if p.role == "refilled"]
    returned = [pair for parameter in interface.allocated for pair in members(parameter)]
    kept = {array for _, array in returned}
    body: list[cn.Statement] = [
        *(cn.Assign(member, c.NULL) for member, _ in returned),
        *_size_checks(frame, structs, [dimension for _, dimension in interface.sizes]),
        *([cn.If(c.any_of(missing), (cn.Return(BAD_OPERAND),))] if missing else []),
        *derived_sizes(frame),
        *given,
        *(cn.Declare(array, c.NULL) for array in memory.owned),
        cn.Declare(memory.status, OK),
        cn.Declare(frame.stop, cn.Const("tcgen_stop", cn.Helper("stop"))),
    ]
    body += _freeing_early(stages, memory, kept)
    body += [cn.Assign(member, _writable(array)) for member, array in returned]
    body += _ending(memory, kept, can_fail=any(isinstance(one, cn.Fail) for one in cn.statements_of(body)))

    parameters, block = (*arguments.values(), *sizes, frame.threads), pruned(body)
    unused = [p for p in parameters if not any(p in statement.variables for statement in block)]
    kernel = cn.Function(name, "int", parameters, (*(cn.Evaluate(cn.Cast("void", p)) for p in unused), *block))
    entries = _with_fault(kernel, fault) if plan.program.requirements else (kernel,)
    values = {parameter.tensor: frame.arrays(parameter.tensor).values for parameter in interface.parameters}
    return Lowered(interface, (*functions.made, *entries), tuple(functions.global_names), values)


def _freeing_early(stages: Sequence[list[cn.Statement]], memory: Memory, kept: set[cn.Var]) -> list[cn.Statement]:
    """The stages, each followed by the release of what no later one uses."""
    last_uses = {array: n for n, stage in enumerate(stages) for statement in stage for array in statement.variables}
    body: list[cn.Statement] = []
    for n, stage in enumerate(stages):
        spent = [array for array in memory.owned if array not in kept and last_uses.get(array) == n < len(stages) - 1]
        body += stage
        body += [statement for array in spent for statement in (memory.owned[array], cn.Assign(array, c.NULL))]
    return body


def _ending(memory: Memory, kept: set[cn.Var], can_fail: bool) -> list[cn.Statement]:
    """Frees the temporaries, and after a failure the results too."""
    body: list[cn.Statement] = [cn.CleanUp()] if can_fail else []
    body += [release for array, release in memory.owned.items() if array not in kept]
    if results := tuple(release for array, release in memory.owned.items() if array in kept):
        body.append(cn.If(cn.Binary("!=", memory.status, OK), results))
    return [*body, cn.Return(memory.status if can_fail else OK)]


def _with_fault(kernel: cn.Function, fault: cn.Var) -> tuple[cn.Function, cn.Function]:
    """Python calls the first, so that its error can name the cause. The public function has only the status."""
    comment = "With TCGEN_BAD_VALUE, `fault` gets the number of the check that failed, and the value that it met."
    checked = cn.Function(f"tcgen_checked_{kernel.name}", "int", (*kernel.parameters, fault), kernel.body, comment)
    body = (cn.Declare(fault, length=c.integer(2)), cn.Return(cn.Call(checked.name, checked.parameters)))
    return checked, cn.Function(kernel.name, "int", kernel.parameters, body)


def _stage(passes: Passes, fault: cn.Var) -> list[cn.Statement]:
    if isinstance(passes.stage, LaidOut):
        write_laid_out(passes, passes.stage.layout)
    else:
        write(passes)
    stage, plan, block = passes.stage, passes.frame.plan, passes.block
    if stage.refusal:
        block = _refusing(passes, stage.refusal, fault)
    elif len(plan.stages) > 1:
        block = [cn.Scope(tuple(block))]
    return [cn.Comment(show_stage(stage, plan)), *block]


def _band(passes: Passes, band: Sequence[Nest]) -> list[cn.Statement]:
    write_band(passes, band)
    return [*(cn.Comment(show_stage(nest.stage, passes.frame.plan)) for nest in band), cn.Scope(tuple(passes.block))]


def _refusing(passes: Passes, refusal: Refusal, fault: cn.Var) -> list[cn.Statement]:
    scalars = refusal.broken, passes.stage.target.tensor
    broken, value = (cn.Load(passes.frame.arrays(scalar).values, c.ZERO) for scalar in scalars)
    report = (
        cn.Assign(cn.Load(fault, c.ZERO), c.integer(refusal.requirement)),
        cn.Assign(cn.Load(fault, c.ONE), cn.Cast("int64_t", value)),
    )
    return [cn.If(broken, (*passes.block, *report)), passes.memory.failure(broken, BAD_VALUE)]


def _writable(array: cn.Var) -> cn.Expr:
    """All results of a format have one type, even one that only points to an operand's index arrays."""
    return cn.Cast(f"{array.element} *", array) if array.type.startswith("const ") else array


def _argument(frame: Frame, parameter: Parameter) -> cn.Var:
    return cn.Var(parameter.name, parameter.type) if parameter.struct else frame.arrays(parameter.tensor).values


def _size_checks(frame: Frame, structs: dict[Parameter, cn.Var], given: list[Dimension]) -> list[cn.Statement]:
    """Takes each size from the first shape that has it, and returns early unless everything else agrees."""
    declarations: list[cn.Statement] = []
    wrong: list[cn.Expr] = []
    known = list(given)
    for parameter, argument in structs.items():
        for mode, dimension in enumerate(parameter.declared.shape):
            size = cn.Load(cn.Member(argument, "shape"), c.integer(mode))
            if dimension in known:
                wrong.append(cn.Binary("!=", size, frame.size(dimension)))
            else:
                declarations.append(cn.Declare(frame.size(dimension), size))
                known.append(dimension)
    program = frame.plan.program
    nonempty = {index.dimension for index in program.nonempty}
    wrong += [c.less(frame.size(dimension), c.integer(int(dimension in nonempty))) for dimension in known]
    wrong += [cn.Binary("!=", frame.size(d), c.integer(size)) for d, size in frame.plan.widths.items()]
    wrong += too_long(frame)
    wrong += [_leaves_its_mode(frame, bound) for bound in program.bounds]
    return [*declarations, *([cn.If(c.any_of(wrong), (cn.Return(BAD_SHAPE),))] if wrong else [])]


def _leaves_its_mode(frame: Frame, bound: Bound) -> cn.Expr:
    tensor, mode, subscript = bound
    least: cn.Expr = c.integer(subscript.offset)
    greatest = least
    for index, times in subscript.terms:
        reach = c.support("reach", greatest if times > 0 else least, c.integer(times), frame.size(index.dimension))
        least, greatest = (least, reach) if times > 0 else (reach, greatest)
    too_low = c.less(least, c.ZERO) if isinstance(least, cn.Call) else c.TRUE if subscript.offset < 0 else c.FALSE
    runs = [cn.Binary(">", frame.size(index.dimension), c.ZERO) for index in subscript.indices]
    return c.all_of([*runs, c.any_of([too_low, cn.Binary(">=", greatest, frame.size(tensor.shape[mode]))])])
