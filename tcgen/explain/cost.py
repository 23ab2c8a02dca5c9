"""The work of a plan, as SymPy formulas."""

from collections.abc import Iterable
from typing import Any

from tcgen.plan.nodes import Count, Plan, Quantity, Stage


def formula(stages: Iterable[Stage], plan: Plan) -> str:
    """`size(i)` is the size of an index, `nnz(A)` the entries of a tensor, `stored(A, 0)` those of one level."""
    import sympy  # slow to import, and needed nowhere on the way to a result

    def symbol(quantity: Quantity) -> Any:
        if isinstance(quantity, Count):
            tensor, level = quantity
            is_last = not any(below.kind.branches for below in tensor.levels[level + 1 :])
            return sympy.Symbol(f"nnz({plan.names[tensor]})" if is_last else f"stored({plan.names[tensor]}, {level})")
        names = (index.name for index in plan.program.indices if index.dimension == quantity)
        return sympy.Symbol(f"size({next(names, 'a mode')})")

    terms = (sympy.Mul(*(symbol(quantity) ** power for quantity, power in term)) for s in stages for term in s.work)
    return str(sympy.factor_terms(sympy.Add(*terms)) or 1)
