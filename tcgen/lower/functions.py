"""The static functions of a kernel. Each pass is one, so that its arrays, as parameters, can be declared `restrict`."""

from collections.abc import Iterable, Sequence

from tcgen.c import build as c
from tcgen.c.names import first_free, identifier
from tcgen.c.nodes import Call, Declare, Function, Statement, Var, declared_in
from tcgen.c.optimise import optimised
from tcgen.c.prune import pruned
from tcgen.lower.frame import Frame


class Functions:
    def __init__(self, frame: Frame, kernel: str, global_names: Iterable[str]) -> None:
        self.made: list[Function] = []
        self.global_names = list(global_names)
        self._frame, self._kernel = frame, kernel

    def outlined(
        self, name: str, body: Sequence[Statement], returns: str = "void", comment: str = "", stays_apart: bool = False
    ) -> Call:
        """Makes a function of `body`, and gives a call of it."""
        frame, plan = self._frame, self._frame.plan
        constants = [Declare(frame.size(dimension), c.integer(size)) for dimension, size in plan.constants.items()]
        body = pruned([*constants, *body])
        body = body if plan.portable else optimised(body)
        local = set(declared_in(body))
        found = (node for statement in body for node in statement.walk() if isinstance(node, Var))
        used = [variable for variable in dict.fromkeys(found) if variable not in local]
        ranks = {variable: n for n, variable in enumerate(frame.variables)}
        parameters = tuple(sorted(used, key=lambda v: (v.type != "int", ranks.get(v, len(ranks)))))
        name = first_free(f"{identifier(name)}_{self._kernel}", self.global_names)  # kernels may share a file
        function = Function(name, returns, parameters, body, comment, stays_apart)
        self.global_names.append(function.name)
        self.made.append(function)
        return Call(function.name, parameters)
