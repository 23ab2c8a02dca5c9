"""The kernel that `Kernel.prepare` gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from operator import methodcaller
from typing import Any

from tcgen.api.kernel import Kernel, merged
from tcgen.calls.operands import with_written_names
from tcgen.calls.recipe import Recipe
from tcgen.compiler import compile_plan
from tcgen.errors import Error
from tcgen.explain import as_graphviz, as_text
from tcgen.gradients.recipes import started_recipe
from tcgen.prepare.caller import Preparing, Router
from tcgen.prepare.kept import Kept


class Prepared(Kernel):
    """It adds its kept operands to those of each call. From there on they are told from others by their identity."""

    _plain: Kernel
    _caller: Router

    @classmethod
    def _keeping(cls, plain: Kernel, kept: Kept) -> Prepared:
        kernel = object.__new__(cls)
        kernel._plain, kernel._kept = plain, kept.operands
        kernel._set_up(plain._recipe, plain._caller.variants)
        kernel._caller = Router(kept, plain._caller)
        if plain._arithmetic is None:
            kernel._arithmetic = kernel._started = None
        return kernel

    @property
    def _derived(self) -> Callable[[Recipe], Kernel]:
        kept = self._kept
        return lambda recipe: Prepared._keeping(Kernel._of(recipe), Kept(recipe, kept))

    def __call__(
        self,
        mapping: Mapping[str, Any] | None = None,
        /,
        *,
        out: Any = None,
        sizes: Mapping[str, int] | None = None,
        threads: int | None = None,
        **operands: Any,
    ) -> Any:
        operands = {**self._kept, **(operands if mapping is None else merged(mapping, operands))}
        result = self._caller.latest(operands, out, sizes, threads)
        return self._unusual(operands, out, sizes, threads) if result is None else result

    def to_torch(self) -> Callable[..., Any]:
        return partial(_with_kept, self._plain.to_torch(), self._kept)

    def explain(self, *, graphviz: bool = False) -> str:
        if self._rest:
            return self._rest.explain(graphviz=graphviz)
        caller = self._caller.current
        if caller is self._plain._caller:
            caller = self._caller.caller_for(frozenset())
            with suppress(Error):  # the kept operands may leave a size open, and a float64 may not do
                if isinstance(caller, Preparing) and not caller.latest_kind:
                    caller.rehearse()
        notes, planned = (caller.notes, caller.planned) if isinstance(caller, Preparing) else ((), None)
        compiled = planned and compile_plan(*planned, self._recipe.options)
        self._caller.latest_kind = caller.latest_kind
        if graphviz:
            return as_graphviz(compiled) if compiled else super().explain(graphviz=True)
        nothing = "Nothing is gained by storing them anew, or by computing anything beforehand."
        lines = notes or [nothing if caller.latest_kind else "The rest is chosen at the first call."]
        heading = f"Prepared: it keeps {', '.join(self._kept) or 'no operand'}."
        return "\n".join(
            [heading, *(f"  {line}" for line in lines), "", as_text(compiled) if compiled else super().explain()]
        )

    def __repr__(self) -> str:
        return f"{self._plain!r}.prepare({', '.join(f'{name}=...' for name in self._kept)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return methodcaller("prepare", self._kept), (self._plain,)


def prepared(kernel: Kernel, operands: Mapping[str, Any]) -> Kernel:
    plain = kernel._plain if isinstance(kernel, Prepared) else kernel
    starts = plain._recipe.optional_starts
    if names := starts.intersection(with_written_names(operands, list(starts))):
        plain = Kernel._of(started_recipe(plain._recipe, names))
    return Prepared._keeping(plain, Kept(plain._recipe, kernel._kept).with_more(operands))


def _with_kept(
    operator: Callable[..., Any], kept: Mapping[str, Any], mapping: Mapping[str, Any] | None = None, /, **given: Any
) -> Any:
    options = {name: given.pop(name) for name in ("out", "sizes", "threads") if name in given}
    return operator({**kept, **(given if mapping is None else merged(mapping, given))}, **options)
