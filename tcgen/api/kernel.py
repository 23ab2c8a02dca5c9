"""The callable that `compile` gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from types import MappingProxyType
from typing import Any

from tcgen.calls.arithmetic import Arithmetic
from tcgen.calls.caller import Caller
from tcgen.calls.foreign_outs import needs_stand_ins, with_stand_ins
from tcgen.calls.outputs import as_list, given_starts
from tcgen.calls.recipe import Recipe, make_recipe
from tcgen.compiler import Compiled, compile_program
from tcgen.data.foreign import is_dask
from tcgen.data.operations import lines
from tcgen.data.tensor import is_from_torch
from tcgen.errors import ArgumentError, quoted
from tcgen.explain import as_graphviz, as_text
from tcgen.gradients.recipes import from_state, gradient_recipe, started_recipe
from tcgen.runtime.variant import Variants
from tcgen.storage.format import Format


class Kernel:
    """A compiled expression. It builds the C for each new combination of formats and types that it is called with."""

    __module__ = "tcgen"  # pickles hold this name, so it must outlive any move of the file
    _kept: Mapping[str, Any] = MappingProxyType({})  # by `prepare`

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise ArgumentError("a Kernel is made by tcgen.compile(text)")

    @classmethod
    def _of(cls, recipe: Recipe, variants: Variants | None = None) -> Kernel:
        kernel = object.__new__(cls)
        kernel._set_up(recipe, variants)
        return kernel

    def _set_up(self, recipe: Recipe, variants: Variants | None = None) -> None:
        self._recipe = recipe
        self._caller = Caller(recipe, variants)
        self._arithmetic: Arithmetic[Kernel] | None = Arithmetic(recipe, self._derived)
        self._rest: Kernel | None = None  # that the latest new kind of call was passed on to
        self._started: dict[frozenset[str], Kernel] | None = {}  # for solves and scans that are given starting values
        self._gradients: dict[tuple[str, ...], Kernel] = {}

    @property
    def _derived(self) -> Callable[[Recipe], Kernel]:
        """Makes the kernels that do part of its work. It must not refer to this one, or that would outlive its use."""
        return Kernel._of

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
        """Computes the result. Operands come by name, or in `mapping` if a name is taken or is a keyword."""
        if mapping is not None:
            operands = merged(mapping, operands)
        result = self._caller.latest(operands, out, sizes, threads)
        return self._unusual(operands, out, sizes, threads) if result is None else result

    def _unusual(self, operands: dict[str, Any], out: Any, sizes: Any, threads: Any) -> Any:
        if (result := self._caller.quickly(operands, out, sizes, threads)) is not None:
            return result
        if self._started is not None and (names := given_starts(self._recipe, operands, out)):
            if names not in self._started:
                self._started[names] = self._derived(started_recipe(self._recipe, names))
            self._rest = started = self._started[names]
            return started(operands, out=out, sizes=sizes, threads=threads)
        if self._arithmetic and (done := self._arithmetic.done(operands)):
            self._rest, operands = done
            result = done[0]._caller.latest(operands, out, sizes, threads)
            return done[0]._unusual(operands, out, sizes, threads) if result is None else result
        self._rest = None
        outs = () if out is None else as_list(self._recipe, out)
        if any(map(is_from_torch, (*operands.values(), *outs))):
            from tcgen.gradients import autograd  # PyTorch is optional

            if autograd.is_followed(operands, outs):
                results = [part.as_torch() for part in autograd.called(self, operands, sizes, threads)]
                return results[0] if self._recipe.outputs is None else tuple(results)
        if any(map(is_dask, operands.values())):
            from tcgen.chunked import lazy_call  # Dask is optional

            return lazy_call(self._recipe, operands, out, sizes, threads)
        if outs and needs_stand_ins(self._recipe, outs):
            return with_stand_ins(self._recipe, partial(self._caller, sizes=sizes, threads=threads), operands, outs)
        return self._caller.fully(operands, out, sizes, threads)

    def _as_operation(self, operands: dict[str, Any], sizes: Mapping[str, int] | None = None) -> Any:
        """A call on behalf of a tensor's method."""
        if (result := self._caller.latest(operands, None, sizes, None)) is not None:
            return result
        if not any(map(is_from_torch, operands.values())):
            return self._unusual(operands, None, sizes, None)
        from tcgen.gradients import autograd

        return autograd.called(self, operands, sizes, None)[0].as_tensor()

    def prepare(self, mapping: Mapping[str, Any] | None = None, /, **operands: Any) -> Kernel:
        """A kernel that keeps copies of these operands, and does once whatever depends on them alone.

        It is called with the other operands. A kept one may be given again, with new values on the same pattern.
        """
        from tcgen.api.prepared import prepared  # its class derives from this one

        return prepared(self, operands if mapping is None else merged(mapping, operands))

    def vjp(self, name: str, *more: str) -> Kernel:
        """The kernel for the gradient with respect to an operand, or for a tuple of gradients if several are named.

        It takes this kernel's operands, and the gradient for each result: `dy` for a result `y`.
        """
        names = (name, *more)
        if not all(isinstance(one, str) for one in names):
            raise ArgumentError(f"vjp takes the names of operands, as in vjp('x'), not {quoted(names)}")
        if names not in self._gradients:
            self._gradients[names] = self._derived(gradient_recipe(self._recipe, names))
        return self._gradients[names]

    def to_torch(self) -> Callable[..., Any]:
        """The kernel as a registered PyTorch operator, which is called in the same way and gives PyTorch's tensors."""
        from tcgen.api.torch_operator import Operator  # PyTorch is optional

        return Operator(self)

    @cached_property
    def _compiled(self) -> Compiled:
        return compile_program(self._recipe.program, self._recipe.traits, self._recipe.options)

    @property
    def source(self) -> str:
        """The C, for what was declared. An undeclared operand is dense and float64."""
        return self._compiled.source

    @property
    def header(self) -> str:
        """The header that `source` includes."""
        return self._compiled.header

    def explain(self, *, graphviz: bool = False) -> str:
        """How the kernel works, and what it costs: for the operands of its latest new kind of call, or as declared."""
        if self._rest:
            return self._rest.explain(graphviz=graphviz)
        if kind := self._caller.latest_kind:
            compiled = compile_program(self._recipe.program, kind[0], replace(self._recipe.options, profile=kind[1]))
        else:
            compiled = self._compiled
        return as_graphviz(compiled) if graphviz else as_text(compiled)

    def __repr__(self) -> str:
        formats = {name: str(format) for name, format in self._recipe.formats.items()}
        return f"<Kernel {quoted(self._recipe.program.text, 200)}{f', formats={formats}' if formats else ''}>"

    def __getstate__(self) -> dict[str, Any]:
        return self._recipe.state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set_up(from_state(state))


def merged(mapping: Any, operands: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(mapping, Mapping):
        raise ArgumentError("operands are given by name, as in kernel(A=A, x=x), or in one dictionary")
    together = {**mapping, **operands}
    if len(together) < len(mapping) + len(operands):
        raise ArgumentError(f"the operand {next(name for name in operands if name in mapping)} is given twice")
    return together


def compile(
    text: str,
    formats: Mapping[str, Format | str] | None = None,
    dtypes: Mapping[str, Any] | None = None,
    fills: Mapping[str, Any] | None = None,
    *,
    outputs: str | Sequence[str] | None = None,
    prune: bool = False,
    order: str | Sequence[str] | None = None,
    portable: bool = False,
    name: str | None = None,
) -> Kernel:
    """The kernel for `text`. What is not declared here is taken from the arguments of each call."""
    return Kernel._of(make_recipe(text, formats, dtypes, fills, outputs, prune, order, portable, name))


def evaluate(text: str, mapping: Mapping[str, Any] | None = None, /, **operands: Any) -> Any:
    """Compiles `text`, or finds it compiled, and calls it."""
    return (_remembered(text) if isinstance(text, str) else compile(text))(mapping, **operands)


_remembered = lru_cache(maxsize=256)(compile)
lines.compile_line = lambda *arguments, **options: compile(*arguments, **options)._as_operation
