"""Lowers one loop: picks, from its merge lattice, how to visit the coordinates where an expression may be stored."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.fibers import Fiber, advance, without_index
from tcgen.lower.frame import LoopNote
from tcgen.lower.lattice import ALWAYS, NEVER, Lattice
from tcgen.lower.prefetch import prefetch
from tcgen.lower.scope import Path, Scope, Span
from tcgen.notation.nodes import Expr, Index
from tcgen.notation.printer import show_subscript
from tcgen.notation.sparsity import fold_presence
from tcgen.plan.graph import walked_level

EXPANDED = 3  # a merge of up to so many fibers gets a loop for each point of its lattice
SKEW = 16  # galloping wins where one fiber is so many times as long as another


@dataclass(frozen=True)
class Loop:
    index: Index
    domain: Expr  # the body runs wherever this may be stored; it has every access that the body reads
    body: Callable[[Scope], None]
    span: Span | None = None  # a part of the index's range
    is_ordered: bool = False  # its iterations share more than accumulators
    is_tiled: bool = False


def lower_loop(scope: Scope, loop: Loop) -> None:
    fibers: dict[Path, Fiber] = {}
    walks: dict[Expr, Fiber] = {}
    for access in loop.domain.accesses:
        if (level := walked_level(access, scope.bound, loop.index)) is not None:
            fiber = Fiber.of(scope, access, level)
            walks[access] = fibers.setdefault(fiber.path, fiber)
    lattice = _lattice(scope, loop, walks)
    conditions = [atom for atom in lattice.atoms if isinstance(atom, cn.Expr)]
    emitter = _Emitter(loop, lattice, tuple(fibers.values()))

    if needed := [atom for atom in lattice.required if atom in conditions]:
        with scope.branch(c.all_of(needed)) as inner:
            lower_loop(inner, loop)
    elif conditions and scope.versions > 1 and lattice.given(dict.fromkeys(conditions, False)) != NEVER:
        again = partial(lower_loop, loop=loop)
        scope.either(c.any_of(conditions), emitter.leap if conditions[1:] else again, again)
    elif conditions:
        emitter.leap(scope)
    elif lattice == ALWAYS:
        emitter.count(scope)
    elif lattice != NEVER:
        emitter.choose(scope)


def _lattice(scope: Scope, loop: Loop, walks: Mapping[Expr, Fiber]) -> Lattice:
    """Its atoms are the fibers that the loop can walk, and conditions that stay the same throughout the loop."""

    def leaf(node: Expr) -> Lattice | None:
        if node in walks:
            return Lattice.of(walks[node])
        if not any(access in walks for access in node.accesses) or node in scope.values:
            condition = scope.may_be_stored(node)
            return ALWAYS if condition == c.TRUE else NEVER if condition == c.FALSE else Lattice.of(condition)
        return None

    lattice = fold_presence(loop.domain, leaf, Lattice.all_of, Lattice.any_of)
    return lattice.given({f: False for f in walks.values() if scope.known(f.parent.present) == c.FALSE})


@dataclass(frozen=True)
class _Walker:
    """A fiber's position in a loop."""

    fiber: Fiber
    position: cn.Var
    end: cn.Expr

    @property
    def has_more(self) -> cn.Expr:
        return c.less(self.position, self.end)


@dataclass(frozen=True)
class _Emitter:
    loop: Loop
    lattice: Lattice
    fibers: tuple[Fiber, ...]  # those outside the lattice add no coordinates, but are read where others have them

    def choose(self, scope: Scope) -> None:
        atoms: tuple[Fiber, ...] = self.lattice.atoms
        leaders = [fiber for fiber in atoms if not self.is_looked_up(scope, fiber)] if len(atoms) > 1 else atoms
        are_new = all(fiber.is_new_in(scope) for fiber in leaders)
        if any(fiber.subscripts[-1].coefficient(self.loop.index) != 1 for fiber in atoms):
            self.leap(scope)
        elif len(leaders) == 1 and leaders[0] in self.lattice.required:
            others = [fiber for fiber in atoms if fiber not in leaders]
            self.unless_skewed(scope, lambda inner: self.walk(inner, leaders[0]), [] if are_new else leaders, others)
        elif self.lattice.is_union or (scope.bound and all(fiber.is_new_in(scope) for fiber in atoms)):
            self.merge(scope)
        elif scope.bound and len(atoms) == 2:
            self.unless_skewed(scope, self.merge, atoms, atoms)
        else:
            self.leap(scope)

    def unless_skewed(
        self, scope: Scope, steady: Callable[[Scope], None], walked: Sequence[Fiber], limiting: Sequence[Fiber]
    ) -> None:
        """A fiber that is met again and again must not be walked in full where a far shorter one limits the result."""

        def length(fiber: Fiber) -> cn.Expr:
            first, end = fiber.span(scope)
            return cn.Cast("int64_t", c.subtract(end, first))

        if not walked or not limiting:
            steady(scope)
        elif scope.versions > 1 and not scope.frame.plan.portable:
            limit = c.multiply(c.integer(SKEW), c.add(c.lowest(map(length, limiting)), 2))
            scope.either(c.less(c.highest(map(length, walked)), limit), steady, self.leap)
        else:
            self.leap(scope)

    def count(self, scope: Scope) -> None:
        """Every coordinate."""
        self.note(scope, "counts through every coordinate")
        first, end = self.range(scope)
        followers = self.followers(scope, ())
        variable, inner = cn.Var(self.loop.index.name), scope.nested()
        self.enter(inner, variable, followers)
        shape = self.shape(followers, cn.Shape.TILED if self.loop.is_tiled else cn.Shape.DENSE)
        scope.emit(cn.For(variable, first, end, tuple(inner.block), shape=shape))

    def walk(self, scope: Scope, leader: Fiber) -> None:
        """The coordinates of one fiber."""
        followers = self.followers(scope, [leader])
        looked_up = ", ".join(self.name(fiber) for fiber, way in followers.items() if not isinstance(way, _Walker))
        self.note(scope, f"walks {self.name(leader)}" + f", and looks up {looked_up}" * bool(looked_up))
        first, end = self.clipped(scope, leader)
        position, inner = cn.Var(leader.variable("p")), scope.nested()
        end = (
            end if scope.frame.plan.portable and isinstance(end, cn.Load) else scope.named(leader.variable("end"), end)
        )
        variable = inner.declare(self.loop.index.name, self.coordinate(scope, leader, position))
        inner.bound[self.loop.index] = variable
        run_end = leader.cursor(inner, position, end, c.TRUE, is_readable=True).run_end
        if not run_end and not scope.frame.plan.portable:
            prefetch(inner, leader, position, self.loop.index, self.loop.domain)
        self.enter(inner, variable, followers)
        if run_end:
            steps = cn.While(c.less(position, end), (*inner.block, cn.Assign(position, run_end)))
            scope.emit(cn.Declare(position, first), steps)
        else:
            scope.emit(cn.For(position, first, end, tuple(inner.block), shape=self.shape(followers, cn.Shape.SPARSE)))

    def merge(self, scope: Scope) -> None:
        """The least of several fibers' next coordinates, time after time. The fibers move on without branches."""
        walkers = {fiber: self.walker(scope, fiber) for fiber in self.lattice.atoms}
        followers = self.followers(scope, walkers)
        if len(walkers) > EXPANDED or self.has_inner_loops(scope):
            self.note(scope, "merges in one loop")
            self.merge_step(scope, walkers, followers, self.lattice.required)
            return
        points = list(self.lattice.points())
        self.note(scope, "merges in a loop for each point" if len(points) > 1 else "merges")
        for point in points:
            self.merge_step(scope, {fiber: walkers[fiber] for fiber in point}, followers, point)

    def merge_step(
        self,
        scope: Scope,
        walkers: Mapping[Fiber, _Walker],
        followers: Mapping[Fiber, _Walker | cn.Expr],
        unfinished: Sequence[Fiber],
    ) -> None:
        """One loop of a merge, which runs while the `unfinished` fibers have more, and the lattice may still hold."""
        inner, heads = scope.nested(), {}
        for fiber, walker in walkers.items():
            head = self.coordinate(scope, fiber, walker.position)
            head = head if fiber in unfinished else c.select(walker.has_more, head, cn.Const("INT64_MAX"))
            heads[fiber] = inner.declare(f"{fiber.name}_{self.loop.index.name}", head) if len(walkers) > 1 else head
        variable = inner.bound[self.loop.index] = inner.declare(self.loop.index.name, c.lowest(heads.values()))

        def is_least(fiber: Fiber) -> cn.Expr:
            """Not compared with the least of all, for which the next step would have to wait."""
            if fiber not in unfinished or len(heads) > EXPANDED:
                return c.equal(heads[fiber], variable)
            return cn.Binary("<=", heads[fiber], c.lowest(head for other, head in heads.items() if other is not fiber))

        steps, presence = [], {}
        for fiber in self.lattice.atoms:
            if fiber not in walkers:
                presence[fiber] = fiber.cursor(inner, c.ZERO, c.ZERO, c.FALSE).present
                continue
            position, is_here = walkers[fiber].position, is_least(fiber) if len(walkers) > 1 else c.TRUE
            cursor = fiber.cursor(inner, position, walkers[fiber].end, is_here, is_readable=fiber in unfinished)
            presence[fiber] = cursor.present
            steps.append(
                cn.Assign(position, cursor.run_end or c.add(position, 1 if is_here == c.TRUE else cursor.present))
            )
        inner.assume(c.any_of(presence.values()))
        self.enter(inner, variable, followers)
        left = self.lattice.fold(
            lambda fiber: walkers[fiber].has_more if fiber in walkers else c.FALSE, c.all_of, c.any_of
        )
        scope.emit(cn.While(c.all_of([*(walkers[f].has_more for f in unfinished), left]), (*inner.block, *steps)))

    def leap(self, scope: Scope) -> None:
        """Any lattice at all: jumps to the first coordinate that the fibers do not rule out, and gallops them there."""
        self.note(scope, "leaps to each coordinate that may be stored, galloping")
        first, end = self.range(scope)
        walkers = {atom: self.walker(scope, atom) for atom in self.lattice.atoms if isinstance(atom, Fiber)}
        followers = {**walkers, **self.followers(scope, walkers)}

        def earliest(atom: Fiber | cn.Expr) -> cn.Expr:
            if isinstance(atom, Fiber):
                return c.select(walkers[atom].has_more, self.coordinate(scope, atom, walkers[atom].position), end)
            return c.select(scope.known(atom), c.ZERO, end)

        variable, inner = cn.Var(self.loop.index.name), scope.nested()
        floor = self.lattice.fold(earliest, c.highest, c.lowest)
        if (floor := scope.known(floor)) != c.ZERO:
            inner.emit(
                cn.Assign(variable, c.highest([variable, floor])), cn.If(cn.Binary(">=", variable, end), (cn.Break(),))
            )
        self.enter(inner, variable, followers)
        for fiber, walker in walkers.items():
            cursor = inner.cursors[fiber.path]
            inner.emit(cn.Assign(walker.position, cursor.run_end or c.add(walker.position, cursor.present)))
        scope.emit(cn.For(variable, first, end, tuple(inner.block)))

    def enter(self, scope: Scope, coordinate: cn.Expr, followers: Mapping[Fiber, _Walker | cn.Expr]) -> None:
        """The body, for one coordinate."""
        scope.bound[self.loop.index] = coordinate
        for fiber, way in followers.items():
            if isinstance(way, _Walker):
                fiber.follow(scope, way.position, way.end)
            else:
                fiber.locate(scope, way)
        advance(scope, self.loop.domain)
        condition = scope.may_be_stored(self.loop.domain)
        if condition != c.FALSE:
            with scope.branch(condition) as inner:
                self.loop.body(inner)

    def followers(self, scope: Scope, leaders: Iterable[Fiber]) -> dict[Fiber, _Walker | cn.Expr]:
        """For each other fiber, a position that follows the loop, or a table to look coordinates up in."""
        others = [fiber for fiber in self.fibers if fiber not in leaders]
        return {f: f.table(scope) if leaders and self.is_looked_up(scope, f) else self.walker(scope, f) for f in others}

    def is_looked_up(self, scope: Scope, fiber: Fiber) -> bool:
        return fiber.is_reused_in(scope) and not scope.frame.plan.portable

    def walker(self, scope: Scope, fiber: Fiber) -> _Walker:
        first, end = self.clipped(scope, fiber)
        return _Walker(fiber, scope.declare(fiber.variable("p"), first), scope.named(fiber.variable("end"), end))

    def range(self, scope: Scope) -> Span:
        return self.loop.span or (c.ZERO, scope.frame.size(self.loop.index.dimension))

    def clipped(self, scope: Scope, fiber: Fiber) -> Span:
        """The positions of the coordinates that the loop's range reaches."""
        first, end = fiber.span(scope)
        index, subscript = self.loop.index, fiber.subscripts[-1]
        if (
            not self.loop.span
            and subscript.bare
            and scope.frame.level_size(fiber.tensor, fiber.level) is self.range(scope)[1]
        ):
            return first, end
        low, high = (replace(scope, bound={**scope.bound, index: at}).coordinate(subscript) for at in self.range(scope))
        return fiber.seek(first, end, low), fiber.seek(first, end, high)

    def coordinate(self, scope: Scope, fiber: Fiber, position: cn.Expr) -> cn.Expr:
        """The least value of the index whose subscript is not below the coordinate stored at `position`."""
        index, subscript = self.loop.index, fiber.subscripts[-1]
        stored, rest = fiber.coordinate_at(position), scope.coordinate(without_index(subscript, index))
        shifted, stride = (
            stored if rest == c.ZERO else c.subtract(cn.Cast("int64_t", stored), rest),
            subscript.coefficient(index),
        )
        return (
            shifted
            if stride == 1
            else cn.Binary("/", c.add(cn.Cast("int64_t", shifted), stride - 1), c.integer(stride))
        )

    def has_inner_loops(self, scope: Scope) -> bool:
        domain = self.loop.domain
        return bool(domain.free - {*scope.bound, self.loop.index}) or any(
            r not in scope.values for r in domain.reductions
        )

    def shape(self, followers: Mapping[Fiber, _Walker | cn.Expr], otherwise: cn.Shape) -> cn.Shape:
        is_ordered = self.loop.is_ordered or any(isinstance(way, _Walker) for way in followers.values())
        return cn.Shape.ORDERED if is_ordered else otherwise

    def name(self, atom: Fiber | cn.Expr) -> str:
        if isinstance(atom, Fiber):
            return f"{atom.name}[{','.join(map(show_subscript, atom.subscripts))}]"
        return "/".join(sorted(variable.name for variable in atom.variables))

    def note(self, scope: Scope, method: str) -> None:
        named = self.lattice.fold(lambda atom: Lattice.of(self.name(atom)), Lattice.all_of, Lattice.any_of)
        notes = scope.frame.notes[-1].loops
        earlier = notes.get(self.loop.index)
        if earlier and method not in earlier.method:
            named, method = earlier.lattice, f"{earlier.method}; or else {method}"
        if not earlier or method not in earlier.method:
            notes[self.loop.index] = LoopNote(self.loop.index, named, method)
