"""Subscripts in C. Their computed parts read only dense tensors and have no loops, so each is one expression."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tcgen.c import build as c
from tcgen.c import nodes as cn
from tcgen.lower.arithmetic import applied, converted
from tcgen.lower.frame import Frame
from tcgen.notation.nodes import Access, Call, Coordinate, Expr, Index, Literal, Size, Subscript
from tcgen.storage.layout import MAX_SIZE


class Subscripts(NamedTuple):
    """What they are worth at one place in a nest."""

    frame: Frame
    bound: Mapping[Index, cn.Expr]
    plain: Mapping[Subscript, Subscript]  # in the interior of a loop, the affine forms that they come to
    names: Mapping[cn.Expr, cn.Expr]  # of the parts that are in variables

    def coordinate(self, form: Subscript) -> cn.Expr:
        form = self.plain.get(form, form)
        total: cn.Expr = c.ZERO
        for part, times in form.computed:
            value = self.part(part)
            value = self.names.get(value, value)
            if form.is_padded and part.accesses and form.value is not part:  # no check has kept it from overflowing
                far = MAX_SIZE // abs(times) // len(form.computed)
                value = c.highest([c.lowest([value, c.integer(far)]), c.integer(-far)])
            total = c.add(total, c.multiply(c.integer(times), value))
        for index, times in form.terms:
            total = c.add(total, c.multiply(c.integer(times), self.bound[index]))
        return c.add(total, form.offset)

    def is_inside(self, access: Access, *modes: int) -> cn.Expr:
        """Whether its subscripts for these modes, or for all, stay inside the tensor."""
        tests = []
        for mode in modes or range(len(access.subscripts)):
            if (form := access.subscripts[mode]).is_padded and form not in self.plain:
                sides = self.coordinate(form), self.frame.size(access.tensor.shape[mode])
                tests.append(c.less(*(cn.Cast("uint64_t", side) for side in sides)))
        return c.all_of(tests)

    def or_fill(self, access: Access, element: cn.Expr) -> cn.Expr:
        """An element of a dense tensor, which is not read if it lies outside."""
        return c.select(self.is_inside(access), element, c.number(access.tensor.fill, access.type))

    def position(self, access: Access) -> cn.Expr:
        """In a dense tensor."""
        position: cn.Expr = c.ZERO
        for n, level in enumerate(access.tensor.levels):
            view = self.frame.view(access.tensor, n)
            position, _ = level.kind.locate(view, position, self.coordinate(access.by_level[n]))
        return position

    def part(self, expr: Expr) -> cn.Expr:
        match expr:
            case Literal(value, dtype):
                return c.number(value, dtype)
            case Size(index):
                return self.frame.size(index.dimension)
            case Coordinate(form):
                return self.coordinate(form)
            case Access(tensor):
                values = self.frame.arrays(tensor).values
                return self.or_fill(expr, cn.Load(values, self.position(expr)) if values.type.endswith("*") else values)
            case Call("pruned" | "dense", (argument, *_)):
                return self.part(argument)
            case Call("cast", (argument,)):
                return converted(self.part(argument), argument.type, expr.type)
            case Call(operator, arguments):
                return applied(operator, arguments[-1].type, *map(self.part, arguments), result=expr.type)
        raise TypeError(expr)
