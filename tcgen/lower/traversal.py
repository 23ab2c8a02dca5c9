"""What every way of running a loop needs: its range, the fibers that follow it, and the entry to its body."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.fibers import Fiber, advance
from tcgen.lower.frame import LoopNote
from tcgen.lower.lattice import Lattice
from tcgen.lower.scope import Scope, Span
from tcgen.notation.nodes import Access, Affine, Expr, Index
from tcgen.notation.printer import show_subscript


@dataclass(frozen=True)
class Loop:
    index: Index
    domain: Expr  # the body runs wherever this may be stored; it has every access that the body reads
    body: Callable[[Scope], None]
    span: Span | None = None  # a part of the index's range
    is_ordered: bool = False  # its iterations share more than accumulators
    is_tiled: bool = False
    target: tuple[Access, cn.Var] | None = None  # the dense elements that the body writes, and their array


@dataclass(frozen=True)
class Walker:
    """A fiber's position in a loop."""

    position: cn.Var
    end: cn.Expr

    @property
    def has_more(self) -> cn.Expr:
        return c.less(self.position, self.end)


Followers: TypeAlias = Mapping[Fiber, Walker | cn.Expr]  # a position that moves with the loop, or a table


@dataclass(frozen=True)
class Traversal:
    loop: Loop
    lattice: Lattice
    fibers: tuple[Fiber, ...]  # those outside the lattice add no coordinates, but are read where others have them

    def enter(self, scope: Scope, coordinate: cn.Expr, followers: Followers) -> None:
        """The body, for one coordinate."""
        scope.bound[self.loop.index] = coordinate
        for fiber, way in followers.items():
            if isinstance(way, Walker):
                fiber.follow(scope, way.position, way.end)
            else:
                fiber.locate(scope, way)
        advance(scope, self.loop.domain)
        condition = scope.may_be_stored(self.loop.domain)
        if condition != c.FALSE:
            with scope.branch(condition) as inner:
                self.loop.body(inner)

    def followers(self, scope: Scope, leaders: Iterable[Fiber]) -> Followers:
        others = [fiber for fiber in self.fibers if fiber not in leaders]
        return {f: f.table(scope) if leaders and f.is_looked_up_in(scope) else self.walker(scope, f) for f in others}

    def walker(self, scope: Scope, fiber: Fiber) -> Walker:
        first, end = self.positions(scope, fiber)
        return Walker(scope.declare(fiber.variable("p"), first), scope.named(fiber.variable("end"), end))

    def range(self, scope: Scope) -> Span:
        return self.loop.span or (c.ZERO, scope.frame.size(self.loop.index.dimension))

    def positions(self, scope: Scope, fiber: Fiber) -> Span:
        """Those of the coordinates that the loop's range reaches."""
        first, end = fiber.span(scope)
        index, subscript, reach = self.loop.index, fiber.subscripts[-1], self.range(scope)
        if subscript.bare and reach == (c.ZERO, scope.frame.level_size(fiber.tensor, fiber.level)):
            return first, end
        low, high = (replace(scope, bound={**scope.bound, index: at}).coordinate(subscript) for at in reach)
        return fiber.seek(first, end, low), fiber.seek(first, end, high)

    def coordinate(self, scope: Scope, fiber: Fiber, position: cn.Expr) -> cn.Expr:
        """The least value of the index whose subscript is not below the coordinate stored at `position`."""
        index, subscript = self.loop.index, fiber.subscripts[-1]
        stride, rest = subscript.coefficient(index), scope.coordinate(subscript.substituted({index: Affine()}))
        stored = fiber.coordinate_at(position)
        if stride == 1 and rest == c.ZERO:
            return stored
        shifted = c.subtract(cn.Cast("int64_t", stored), rest)
        return shifted if stride == 1 else cn.Binary("/", c.add(shifted, stride - 1), c.integer(stride))

    def shape(self, followers: Followers, otherwise: cn.Shape) -> cn.Shape:
        is_ordered = self.loop.is_ordered or any(isinstance(way, Walker) for way in followers.values())
        return cn.Shape.ORDERED if is_ordered else otherwise

    def note(self, scope: Scope, method: str) -> None:
        """Tells `explain` how the loop runs. A loop with several versions lists each."""
        notes, index = scope.frame.notes[-1].loops, self.loop.index
        named = self.lattice.fold(lambda atom: Lattice.of(shown(atom)), Lattice.all_of, Lattice.any_of)
        if index not in notes:
            notes[index] = LoopNote(index, named, method)
        elif method not in notes[index].method:
            notes[index] = replace(notes[index], method=f"{notes[index].method}; or else {method}")


def shown(atom: Fiber | cn.Expr) -> str:
    if isinstance(atom, Fiber):
        return f"{atom.name}[{','.join(map(show_subscript, atom.subscripts))}]"
    return "/".join(sorted(variable.name for variable in atom.variables))
