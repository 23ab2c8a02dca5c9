"""The memory that a kernel allocates, and the failures after which it must be freed."""

from tcgen.c import build as c
from tcgen.c.nodes import Assign, Call, Cast, Const, Evaluate, Expr, Fail, Helper, Statement, Var

NO_MEMORY = Const("TCGEN_NO_MEMORY")
LINES = Helper("lines", needs=(Helper("allocate"),))


class Memory:
    def __init__(self) -> None:
        self.status = Var("status", "int")
        self.owned: dict[Var, Statement] = {}  # with what frees each

    def allocation(self, array: Var, count: Expr, zeroed: bool = False) -> list[Statement]:
        self.own(array)
        memory = c.support("allocate", count, c.element_size(array), c.TRUE if zeroed else c.FALSE)
        return [Assign(array, memory), self.failure(c.negation(array))]

    def seldom_used(self, array: Var, count: Expr) -> list[Statement]:
        """An allocation in small pages, since few of them will be touched."""
        self.own(array)
        size = Cast("size_t", c.support("times", count, Cast("int64_t", c.element_size(array))))
        return [Assign(array, Call("malloc", (size,))), self.failure(c.negation(array))]

    def lines(self, array: Var, count: Expr) -> list[Statement]:
        """An allocation that starts on a cache line, for an array that no caller will free."""
        self.own_lines(array)
        memory = Call("tcgen_allocate_lines", (count, c.element_size(array)), LINES)
        return [Assign(array, memory), self.failure(c.negation(array))]

    def own_lines(self, array: Var) -> None:
        self.own(array, Call("tcgen_free_lines", (array,), LINES))

    def own(self, array: Var, release: Call | None = None) -> None:
        self.owned[array] = Evaluate(release or Call("free", (array,)))

    def failure(self, condition: Expr, code: Const = NO_MEMORY) -> Statement:
        return Fail(condition, self.status, code)
