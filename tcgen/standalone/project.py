"""A Makefile and a driver, with which a kernel tests and times itself."""

import math
from collections.abc import Mapping
from dataclasses import replace

from tcgen.c.names import identifier
from tcgen.c.render import Printer, helpers_of, render, render_helper
from tcgen.compiler import Compiled, exclusively
from tcgen.levels.axes import Axis, Difference, Quotient, Remainder
from tcgen.notation.nodes import Access, Call, Dimension, Program
from tcgen.notation.recurrences import recurrences_of
from tcgen.notation.subscripts import checked_subscripts
from tcgen.plan.requirements import tests_of
from tcgen.runtime.toolchain import FLAGS, NATIVE, OPENMP
from tcgen.standalone.companions import Companions
from tcgen.standalone.folder import Files
from tcgen.standalone.reference import as_written, reference_for
from tcgen.standalone.trials import trial_to_time, trials_to_test
from tcgen.storage.format import Format, axes_of, is_mapped, levels_of, symmetry_of


def project_files(compiled: Compiled, companions: Companions, sizes: Mapping[Dimension, int]) -> Files:
    """Only the driver depends on the kernel, so several kernels can share a folder. `sizes` are for `make bench`."""
    with exclusively():
        driver = _driver(compiled, companions, sizes)
    return {
        f"{compiled.lowered.interface.name}.driver.c": driver,
        "tcgen_harness.h": render("project/harness.h.j2"),
        "tcgen_harness.c": render("project/harness.c.j2"),
        "Makefile": render("project/Makefile.j2", flags=FLAGS, native=NATIVE, openmp=OPENMP),
    }


def _driver(compiled: Compiled, companions: Companions, sizes: Mapping[Dimension, int]) -> str:
    plan, interface, typed = compiled.plan, compiled.lowered.interface, compiled.typed
    tests = tuple(tests_of(typed.program))
    program = as_written(replace(typed, program=replace(typed.program, assignments=typed.program.assignments + tests)))
    references = [reference_for(a, program, f"tcgen_dense_{n}") for n, a in enumerate(program.assignments)]
    functions = [reference.function for reference in references]
    # The plan's outputs take the place of the program's, because they have their index types.
    tensors = {t.name: t for t in [*program.operands, *(r.target for r in references), *plan.program.outputs]}
    types = {node.type.name for assignment in program.assignments for node in assignment.value.nodes}
    matrices = [o for o in program.operands if len(o.shape) == len(o.levels) == 2 and o.dtype.kind in "fc"]
    return render(
        "project/driver.c.j2",
        interface=interface,
        plan=plan,
        companions=companions,
        tensors=list(tensors.values()),
        numbers={name: n for n, name in enumerate(tensors)},
        references=references,
        dominant=[matrix for matrix in matrices if len(set(matrix.shape)) == 1 and recurrences_of(program)],
        pointing=_pointing(typed.program),
        tests=[test.target.tensor for test in tests],
        definitions=[
            *map(render_helper, helpers_of(functions)),
            *(Printer(function, interface.global_names).text() for function in functions),
        ],
        trials=trials_to_test(program, plan),
        timed=trial_to_time(program, plan, sizes),
        is_single=bool(types & {"float32", "complex64"}),
        is_complex=bool(types & {"complex64", "complex128"}),
        levels_of=levels_of,
        map_of=_map_of,
        long_double=_long_double,
        identifier=identifier,
    )


def _pointing(program: Program) -> dict[str, list[Dimension]]:
    """For each index array, the dimensions that its elements point into."""
    found: dict[str, list[Dimension]] = {}
    for form, dimension in dict.fromkeys(checked_subscripts(program)):
        for part in form.parts:
            array = part.arguments[0] if isinstance(part, Call) and part.operator == "cast" else part
            if isinstance(array, Access):
                found.setdefault(array.tensor.name, []).append(dimension)
    return found


def _map_of(format: Format) -> dict[str, object] | None:
    """As the harness describes one."""
    if not is_mapped(format):
        return None
    signs, by = zip(*map(_operation, axes_of(format)))
    return {"signs": "".join(signs), "by": by, "symmetry": symmetry_of(format) or "whole"}


def _operation(axis: Axis) -> tuple[str, int]:
    match axis:
        case Quotient(_, block):
            return "/", block
        case Remainder(_, block):
            return "%", block
        case Difference(_, other):
            return "-", other
    return " ", 0


def _long_double(number: float) -> str:
    if math.isfinite(number):
        return repr(number) if isinstance(number, float) else f"{int(number)}.0L"
    return "NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
