"""Fibers, the children of one position in a level that stores coordinates, and the ways to find a coordinate in one."""

from __future__ import annotations

from dataclasses import dataclass

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.frame import Arrays, Frame, widened
from tcgen.lower.scope import Cursor, Path, Scope, Span
from tcgen.notation.nodes import Access, Affine, Expr, Symbol
from tcgen.plan.graph import reached


@dataclass(frozen=True, eq=False)
class Fiber:
    tensor: Symbol
    subscripts: tuple[Affine, ...]  # down to its own level
    parent: Cursor
    arrays: Arrays
    name: str

    @staticmethod
    def of(scope: Scope, access: Access, level: int) -> Fiber:
        (tensor, subscripts), frame = access.path(level + 1), scope.frame
        return Fiber(tensor, subscripts, scope.cursor(access, level), frame.arrays(tensor), frame.name_of(tensor))

    @property
    def path(self) -> Path:
        return self.tensor, self.subscripts

    @property
    def level(self) -> int:
        return len(self.subscripts) - 1

    @property
    def repeats(self) -> bool:
        return self.tensor.levels[self.level].repeats

    @property
    def coordinates(self) -> cn.Var:
        return self.arrays.coordinates[self.level]

    def is_new_in(self, scope: Scope) -> bool:
        """Whether every pass through `scope` meets another fiber, so that walking them all is linear work."""
        return set(scope.bound) <= {index for form in self.subscripts[:-1] for index in form.indices}

    def is_looked_up_in(self, scope: Scope) -> bool:
        """Whether a table pays: it stays the same through an enclosing loop, and is met only once further out."""
        home = self.parent.home
        return len(home.bound) < len(scope.bound) and self.is_new_in(home) and not scope.frame.plan.portable

    def variable(self, role: str) -> str:
        return f"{self.name}_{role}{self.level}"

    def span(self, scope: Scope) -> Span:
        """Its positions. Under an absent parent there are none."""
        first, after = self.parent.position, self.parent.run_end
        if after is None:
            positions = self.arrays.positions[self.level]
            first, after = (widened(cn.Load(positions, at), positions) for at in (first, c.add(first, 1)))
        present = scope.known(self.parent.present)
        return c.select(present, first, c.ZERO), c.select(present, after, c.ZERO)

    def coordinate_at(self, position: cn.Expr) -> cn.Expr:
        return widened(cn.Load(self.coordinates, position), self.coordinates)

    def seek(self, start: cn.Expr, end: cn.Expr, coordinate: cn.Expr) -> cn.Expr:
        """The first position from `start` on whose coordinate is at least `coordinate`, or `end`."""
        return on_index_array("seek", self.coordinates, start, end, coordinate)

    def cursor(
        self, scope: Scope, position: cn.Expr, end: cn.Expr, present: cn.Expr, is_readable: bool = False
    ) -> Cursor:
        """Records that the fiber is at `position`, where it holds the coordinate of its subscript if `present`."""
        run_end = None
        if self.repeats:
            following = c.add(scope.coordinate(self.subscripts[-1]), 1)
            run_end = scope.declare(self.variable("next"), self.seek(position, end, following))
        present = scope.named(f"in_{self.name}", present, "bool")
        scope.cursors[self.path] = Cursor(position, present, scope, run_end, is_readable)
        return scope.cursors[self.path]

    def follow(self, scope: Scope, position: cn.Var, end: cn.Expr) -> Cursor:
        """Moves `position` on to the coordinate of its subscript, which never falls."""
        coordinate = scope.coordinate(self.subscripts[-1])
        scope.emit(cn.Assign(position, self.seek(position, end, coordinate)))
        present = c.all_of([c.less(position, end), c.equal(self.coordinate_at(position), coordinate)])
        return self.cursor(scope, position, end, present)

    def locate(self, scope: Scope, table: cn.Expr = c.NULL) -> Cursor:
        """Finds the coordinate of its subscript in one step: in a table of positions if there is one."""
        first, end = self.span(scope)
        found = self._with_table("find", table, first, end, scope.coordinate(self.subscripts[-1]))
        position = scope.declare(self.variable("p"), found)
        return self.cursor(scope, position, end, c.less(position, end))

    def table(self, scope: Scope) -> cn.Expr:
        """A table from coordinates to positions, filled where the fiber is first known.

        It is null at run time if its dimension is long beside the work to be done; searching is then the cheaper way.
        """
        team, frame, home = scope.team, scope.frame, self.parent.home
        size, is_shared = frame.level_size(self.tensor, self.level), self.level == 0
        if self.path not in team.tables:
            name = self.variable("table" if is_shared else "tables")
            tables = team.tables[self.path] = cn.Var(name, f"{self._slot} *")
            frame.own(tables)
            copies = c.ONE if is_shared else team.size
            team.setup.append(cn.Assign(tables, c.support("table", size, copies, c.element_size(tables), team.work)))
            if is_shared:
                team.setup.append(cn.Evaluate(self._with_table("enter", tables, *self.span(scope))))
        tables = team.tables[self.path]
        if not is_shared and self.path not in home.tables:
            mine = c.select(tables, c.address(tables, c.multiply(team.worker, size)), c.NULL)
            home.tables[self.path] = table = home.declare(self.variable("table"), mine, tables.type)
            home.emit(cn.Evaluate(self._with_table("enter", table, *self.span(home))))
        return tables if is_shared else home.tables[self.path]

    @property
    def _slot(self) -> str:
        """The type of an element of its table."""
        width = self.tensor.format.positions
        return "uint32_t" if width is not None and width.itemsize <= 4 else "uint64_t"

    def _with_table(self, template: str, table: cn.Expr, *arguments: cn.Expr) -> cn.Call:
        return on_index_array(template, self.coordinates, table, *arguments, slot=self._slot)


def on_index_array(template: str, array: cn.Var, *arguments: cn.Expr, slot: str = "") -> cn.Call:
    """A call of a support function that has a version for each type of index array, and of a table's slots."""
    name = f"tcgen_{template}_{array.element.removesuffix('_t')}" + "_wide" * (slot == "uint64_t")
    settings = (("name", name), ("type", array.element), ("slot", slot))
    return cn.Call(name, (array, *arguments), cn.Helper(template, settings))


def spread(frame: Frame, tensor: Symbol, level: int) -> cn.Call:
    """The share of its dimension over which the coordinates of a level jump about, as a sample shows."""
    coordinates = frame.arrays(tensor).coordinates[level]
    return on_index_array("spread", coordinates, frame.count(tensor, level), frame.level_size(tensor, level))


def advance(scope: Scope, expr: Expr) -> None:
    """Gives every access of `expr` a cursor for each level that the loops so far have reached."""
    for access in expr.accesses:
        tensor = access.tensor
        scope.cursors.setdefault(access.path(0), Cursor(c.ZERO, c.TRUE, scope))
        for level in range(reached(access, scope.bound)):
            path = access.path(level + 1)
            if path in scope.cursors:
                continue
            if tensor.levels[level].is_dense:
                parent = scope.cursor(access, level)
                position = scope.position(access, [level], parent.position)
                scope.cursors[path] = Cursor(position, parent.present, scope, is_readable=parent.is_readable)
            else:
                Fiber.of(scope, access, level).locate(scope)
