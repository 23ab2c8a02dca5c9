"""Fibers in C: where their positions are, and the ways to find a coordinate in one."""

from __future__ import annotations

from dataclasses import dataclass

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.c.target import HAS_LANE_SETS
from tcgen.lower.frame import Frame
from tcgen.lower.scope import Cursor, Scope, Span
from tcgen.nest.nodes import Fiber
from tcgen.notation.nodes import Expr, Symbol
from tcgen.plan.graph import reached


@dataclass(frozen=True, eq=False)
class Reader:
    """Reads one fiber of a level that can be walked."""

    fiber: Fiber
    parent: Cursor
    frame: Frame

    @staticmethod
    def of(scope: Scope, fiber: Fiber) -> Reader:
        return Reader(fiber, scope.cursors[fiber.parent], scope.frame)

    @property
    def name(self) -> str:
        return self.frame.name_of(self.fiber.tensor)

    @property
    def coordinates(self) -> cn.Var:
        return self.frame.arrays(self.fiber.tensor).coordinates[self.fiber.level]

    def variable(self, role: str) -> str:
        return f"{self.name}_{role}{self.fiber.level}"

    def span(self, scope: Scope) -> Span:
        """Its positions. Under an absent parent there are none."""
        tensor, level, parent = self.fiber.tensor, self.fiber.level, self.parent
        kind, view, present = tensor.levels[level].kind, self.frame.view(tensor, level), scope.known(parent.present)
        first, after = (
            kind.first_child(view, at) for at in (parent.position, parent.run_end or c.add(parent.position, 1))
        )
        return c.select(present, first, c.ZERO), c.select(present, after, c.ZERO)

    def coordinate_at(self, position: cn.Expr) -> cn.Expr:
        return c.index_at(self.coordinates, position)

    def seek(self, start: cn.Expr, end: cn.Expr, coordinate: cn.Expr) -> cn.Expr:
        """The first position from `start` on whose coordinate is at least `coordinate`, or `end`."""
        return on_index_array("seek", self.coordinates, start, end, coordinate)

    def cursor(
        self, scope: Scope, position: cn.Expr, end: cn.Expr, present: cn.Expr, is_readable: bool = False
    ) -> Cursor:
        """Records that the fiber is at `position`, where it holds the coordinate of its subscript if `present`."""
        run_end = None
        if self.fiber.repeats:
            following = c.add(self._wanted(scope), 1)
            run_end = scope.declare(self.variable("next"), self.seek(position, end, following))
        present = scope.named(f"in_{self.name}", present, "bool")
        scope.cursors[self.fiber] = Cursor(position, present, scope, run_end, is_readable)
        return scope.cursors[self.fiber]

    def follow(self, scope: Scope, position: cn.Var, end: cn.Expr) -> Cursor:
        """Moves `position` on to the coordinate of its subscript, which never falls."""
        coordinate = self._wanted(scope)
        scope.emit(cn.Assign(position, self.seek(position, end, coordinate)))
        present = c.all_of([c.less(position, end), c.equal(self.coordinate_at(position), coordinate)])
        return self.cursor(scope, position, end, present)

    def locate(self, scope: Scope, table: cn.Expr = c.NULL) -> Cursor:
        """Finds the coordinate of its subscript in one step: in a table of positions if there is one."""
        first, end = self.span(scope)
        position = scope.declare(self.variable("p"), self._with_table("find", table, first, end, self._wanted(scope)))
        return self.cursor(scope, position, end, c.less(position, end))

    def table(self, scope: Scope) -> cn.Expr:
        """A table from coordinates to positions, filled where the fiber is first known.

        It is null at run time if its dimension is long beside the work to be done; searching is then the cheaper way.
        """
        team, fiber, home = scope.team, self.fiber, self.parent.home
        size, is_shared = self.frame.level_size(fiber.tensor, fiber.level), fiber.level == 0
        if fiber not in team.tables:
            name = self.variable("table" if is_shared else "tables")
            tables = team.tables[fiber] = cn.Var(name, f"{self._slot} *")
            team.memory.own(tables)
            copies = c.ONE if is_shared else team.size
            team.setup.append(cn.Assign(tables, c.support("table", size, copies, c.element_size(tables), team.work)))
            if is_shared:
                team.setup.append(cn.Evaluate(self._with_table("enter", tables, *self.span(scope))))
        tables = team.tables[fiber]
        if not is_shared and fiber not in home.tables:
            mine = c.select(tables, c.address(tables, c.multiply(team.worker, size)), c.NULL)
            home.tables[fiber] = table = home.declare(self.variable("table"), mine, tables.type)
            home.emit(cn.Evaluate(self._with_table("enter", table, *self.span(home))))
        return tables if is_shared else home.tables[fiber]

    def sieve(self, leader: Fiber) -> cn.Var:
        """A bitmap that turns away most coordinates of `leader` that the fiber lacks. It is null unless it pays.

        On a mesh it does not: the branch after each look-up is foreseen.
        """
        home = self.parent.home
        if self.fiber not in home.sieves:
            jumps = c.less(c.ZERO, spread(home.frame, leader.tensor, leader.level))
            pays = c.all_of([HAS_LANE_SETS, home.team.constant(self.variable("is_sifted"), jumps, "bool")])
            filling = on_index_array("sieve", self.coordinates, cn.Const("(uint32_t[32]){0}"), *self.span(home))
            sieve = c.select(pays, filling, c.NULL)
            home.sieves[self.fiber] = home.declare(self.variable("sieve"), sieve, "const uint32_t *")
        return home.sieves[self.fiber]

    def _wanted(self, scope: Scope) -> cn.Expr:
        return scope.coordinate(self.fiber.subscripts[-1])

    @property
    def _slot(self) -> str:
        """The type of an element of its table."""
        width = self.fiber.tensor.format.positions
        return "uint32_t" if width is not None and width.itemsize <= 4 else "uint64_t"

    def _with_table(self, template: str, table: cn.Expr, *arguments: cn.Expr) -> cn.Call:
        return on_index_array(template, self.coordinates, table, *arguments, slot=self._slot)


def on_index_array(template: str, array: cn.Var, *arguments: cn.Expr, slot: str = "") -> cn.Call:
    """A call of a support function that has a version for each type of index array, and of a table's slots."""
    name = f"tcgen_{template}_{array.element.removesuffix('_t')}{'_wide' if slot == 'uint64_t' else ''}"
    settings = (("name", name), ("type", array.element), ("slot", slot))
    return cn.Call(name, (array, *arguments), cn.Helper(template, settings))


def spread(frame: Frame, tensor: Symbol, level: int) -> cn.Call:
    """The share of its dimension over which the coordinates of a level jump about, as a sample shows."""
    coordinates = frame.arrays(tensor).coordinates[level]
    return on_index_array("spread", coordinates, frame.count(tensor, level), frame.level_size(tensor, level))


def advance(scope: Scope, expr: Expr) -> None:
    """Gives every access of `expr` a cursor for each level that the loops so far have reached."""
    for access in reversed((scope.team.target, *expr.accesses)):
        scope.name_parts(access)
    for access in expr.accesses:
        scope.cursors.setdefault(Fiber(*access.path(0)), Cursor(c.ZERO, c.TRUE, scope))
        for level in range(reached(access, scope.bound)):
            fiber, kind = Fiber(*access.path(level + 1)), access.tensor.levels[level].kind
            if fiber in scope.cursors:
                continue
            if kind.can_walk:
                Reader.of(scope, fiber).locate(scope)
                continue
            parent, view = scope.cursor(access, level), scope.frame.view(access.tensor, level)
            position, has_it = kind.locate(view, parent.position, scope.coordinate(fiber.subscripts[-1]))
            mode = access.tensor.levels[level].mode
            is_inside = scope.subscripts.is_inside(access, mode) if access.tensor.sparse_depth else c.TRUE
            present = c.all_of([parent.present, is_inside, has_it])
            is_readable = parent.is_readable and kind.is_full and is_inside == c.TRUE
            scope.cursors[fiber] = Cursor(position, present, scope, is_readable=is_readable)
