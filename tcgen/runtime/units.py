"""The C that Python builds, laid out for speed: each distinct function once, in files that compile side by side."""

import re
from collections.abc import Mapping
from itertools import count

from tcgen.c.render import render
from tcgen.compiler import Compiled, Definition

UNIT_SIZE, MOST_UNITS = 12_000, 4  # characters that are worth one more run of the compiler
_NOT_ALL_USED = "\n".join(f'#pragma GCC diagnostic ignored "-Wunused-{kind}"' for kind in ("function", "variable"))
_COMMENT_OR_NAME = re.compile(r"/\*.*?\*/|\w+", re.DOTALL)


def entry_source(compiled: Compiled, is_stoppable: bool = False) -> str:
    """The function that Python calls."""
    entry = render("entry.c.j2", interface=compiled.lowered.interface, plan=compiled.plan, is_stoppable=is_stoppable)
    return f"{entry}\n{render('stoppable.c.j2')}" if is_stoppable else entry


def units_of(compiled: Compiled) -> list[str]:
    *passes, kernel = compiled.functions
    firsts: dict[str, Definition] = {}
    models: dict[Definition, Definition] = {}
    for one in passes:  # each comes after those that it calls
        callees = {other.name: model.name for other, model in models.items()}
        models[one] = firsts.setdefault(_anonymous(one, callees), one)
    aliases = [f"#define {one.name} {model.name}" for one, model in models.items() if model is not one]
    # Each unit has the functions that passes call.
    called = {
        word for one in passes if one.returns != "int" for word in re.findall(r"\w+", one.text) if word != one.name
    }
    shared = list(dict.fromkeys(model for one, model in models.items() if one.name in called))
    movable = [one for one in firsts.values() if one.returns == "void" and one not in shared]
    total = sum(len(one.text) for one in (*firsts.values(), kernel))
    shares: list[list[Definition]] = [[kernel], *([] for _ in range(min(total // UNIT_SIZE, MOST_UNITS) - 1))]
    for one in sorted(movable, key=lambda one: -len(one.text)):
        min(shares, key=lambda share: sum(len(other.text) for other in share)).append(one)
    moved = {one for share in shares[1:] for one in share}

    def unit(texts: list[str], is_part: bool) -> str:
        definitions = "\n\n".join([*([_NOT_ALL_USED] if moved else []), compiled.support_code, *aliases, *texts])
        return compiled.source_with(compiled.header, definitions, is_part)

    staying = [_exported(one).partition(" {\n")[0] + ";" if one in moved else one.text for one in firsts.values()]
    main = f"{unit([*staying, kernel.text], False)}\n{entry_source(compiled, 'stop' in compiled.support)}"
    return [
        main,
        *(unit([*(one.text for one in shared), *map(_exported, share)], True) for share in shares[1:] if share),
    ]


def _exported(function: Definition) -> str:
    return re.sub("^static ", "", function.text, count=1, flags=re.MULTILINE)


def _anonymous(function: Definition, callees: Mapping[str, str]) -> str:
    """Its text without comments, with each callee under its model's name, and its own names numbered in order."""
    numbers: dict[str, int] = {}
    serial = count()

    def plain(word: re.Match[str]) -> str:
        if word[0] not in function.own_names:
            return "" if word[0].startswith("/*") else callees.get(word[0], word[0])
        return f"${numbers.setdefault(word[0], next(serial))}"

    return " ".join(_COMMENT_OR_NAME.sub(plain, function.text).split())
