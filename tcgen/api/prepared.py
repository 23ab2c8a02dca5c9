"""The kernel that `Kernel.prepare` gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from operator import methodcaller
from typing import Any

from tcgen.api.kernel import Kernel, merged
from tcgen.prepare.kept import Kept


class Prepared(Kernel):
    _plain: Kernel
    _kept: Kept

    @classmethod
    def _keeping(cls, plain: Kernel, kept: Kept) -> Prepared:
        kernel = object.__new__(cls)
        kernel._set_up(plain._recipe)
        kernel._plain, kernel._kept = plain, kept
        return kernel

    def _unusual(self, operands: dict[str, Any], out: Any, sizes: Any, threads: Any) -> Any:
        return self._plain(self._kept.operands | self._kept.renewed(operands), out=out, sizes=sizes, threads=threads)

    def vjp(self, name: str, *more: str) -> Kernel:
        plain = self._plain.vjp(name, *more)
        if (names := (name, *more)) not in self._gradients:
            self._gradients[names] = Prepared._keeping(plain, Kept(plain._recipe, self._kept.operands))
        return self._gradients[names]

    def to_torch(self) -> Callable[..., Any]:
        return partial(_with_kept, self._plain.to_torch(), self._kept.operands)

    def explain(self, *, graphviz: bool = False) -> str:
        text = self._plain.explain(graphviz=graphviz)
        return text if graphviz else f"Prepared: it keeps {', '.join(self._kept.operands) or 'nothing'}.\n\n{text}"

    def __repr__(self) -> str:
        return f"{self._plain!r}.prepare({', '.join(f'{name}=...' for name in self._kept.operands)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return methodcaller("prepare", self._kept.operands), (self._plain,)


def prepared(kernel: Kernel, operands: Mapping[str, Any]) -> Kernel:
    if isinstance(kernel, Prepared):
        return Prepared._keeping(kernel._plain, kernel._kept.with_more(operands))
    return Prepared._keeping(kernel, Kept(kernel._recipe, {}).with_more(operands))


def _with_kept(
    operator: Callable[..., Any], kept: Mapping[str, Any], mapping: Mapping[str, Any] | None = None, /, **given: Any
) -> Any:
    options = {name: given.pop(name) for name in ("out", "sizes", "threads") if name in given}
    return operator({**kept, **(given if mapping is None else merged(mapping, given))}, **options)
