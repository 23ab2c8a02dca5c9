"""Expression trees back to index notation."""

from tcgen.notation.nodes import (
    Access,
    Assignment,
    Call,
    Coordinate,
    Expr,
    Literal,
    Recurrence,
    Reduce,
    Scatter,
    Selection,
    Size,
    Subscript,
)
from tcgen.notation.operators import OPERATORS
from tcgen.notation.parser import PRECEDENCE, SIGN_PRECEDENCE, is_built_in


def show_subscript(form: Subscript) -> str:
    is_alone = form.value in form.parts
    parts = [(show(part, 0 if is_alone else PRECEDENCE["*"] + (times != 1)), times) for part, times in form.computed]
    named = [*parts, *((index.name, times) for index, times in form.terms)]
    terms = [{1: "+", -1: "-"}.get(times, f"{times:+}*") + text for text, times in named]
    offset = f"{form.offset:+}" if form.offset or not terms else ""
    return "".join([*terms, offset]).removeprefix("+")


def show(expr: Expr, context: int = 0) -> str:
    """`context` is how tightly the surrounding operator binds."""
    match expr:
        case Literal(value):
            text = repr(int(value) if isinstance(value, bool) else value)
            return f"({text})" if text.startswith("-") and context > SIGN_PRECEDENCE else text
        case Coordinate(form):
            return show_subscript(form) if form.bare or not context else f"({show_subscript(form)})"
        case Size(index):
            return f"{index.name}.size"
        case Access(tensor, subscripts):
            listed = ",".join(map(show_subscript, subscripts))
            text = f"{tensor.name}({listed})" if subscripts else tensor.name
            text = f"{tensor.name}[{listed}]" if is_built_in(tensor.name) else text
            return f"padded({text})" if any(subscript.is_padded for subscript in subscripts) else text
        case Recurrence(_, body):
            return show(body, context)
        case Reduce(reducer, indices, body):
            return f"{reducer}({', '.join([*(index.name for index in indices), show(body)])})"
        case Call("negative", (argument,)):
            text = "-" + show(argument, SIGN_PRECEDENCE + 1)
            return f"({text})" if context > SIGN_PRECEDENCE else text
        case Call(name, (left, right)) if symbol := OPERATORS[name].symbol:
            binding = PRECEDENCE[symbol]
            text = f"{show(left, binding + (binding in (1, PRECEDENCE['**'])))} {symbol} {show(right, binding + 1)}"
            return f"({text})" if context > binding else text
        case Call(name, arguments, dtype):
            return f"{dtype.name if name == 'cast' else name}({', '.join(map(show, arguments))})"
    raise TypeError(expr)


def show_assignment(assignment: Assignment) -> str:
    target, value = assignment.target, assignment.value
    steps = value.steps if isinstance(value, Recurrence) else ()
    loops = [show_subscript(target.subscripts[mode]) + (" descending" if down else "") for mode, down in steps]
    if isinstance(target, Selection):
        value = Call("topk", (Coordinate(target.subscripts[-1]), target.count, value))
    elif isinstance(target, Scatter) and target.reducer != "sum":
        landing = dict.fromkeys(index for form in target.subscripts if not form.bare for index in form.indices)
        value = Reduce(target.reducer, target.located or tuple(landing), value)
    return (f"for {', '.join(loops)}: " if loops else "") + f"{show(target)} = {show(value)}"
