"""Fits the polynomials of the functions in `templates/vectors/`, and writes them to `tcgen/c/coefficients.py`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import mpmath as mp
import numpy as np

mp.mp.dps = 120
TARGET = Path(__file__).parents[1] / "tcgen" / "c" / "coefficients.py"


class Fit(NamedTuple):
    function: Callable[[mp.mpf], mp.mpf]
    low: float
    high: float
    terms: int
    weight: Callable[[mp.mpf], mp.mpf] = lambda x: 1  # how much of an error reaches the result


def beyond_first_term(odd: Callable[[mp.mpf], mp.mpf]) -> Callable[[mp.mpf], mp.mpf]:
    """p, where odd(x) = x + x ** 3 * p(x ** 2)."""
    return lambda z: (odd(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def scaled_erfc(q: mp.mpf) -> mp.mpf:
    x = 4 * (1 + q) / (1 - q)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1


def fits(is_single: bool) -> dict[str, Fit]:
    def either(single: float, double: float) -> float:
        return single if is_single else double

    def itself(z: mp.mpf) -> mp.mpf:
        return z

    last_erfc = either(10.1, 27.3)
    atanh = beyond_first_term(mp.atanh)
    found = {
        "exp": Fit(lambda r: (mp.expm1(r) - r) / r**2, -0.3467, 0.3467, either(5, 11), abs),
        "log": Fit(lambda z: 2 * atanh(z), 0, 0.02944, either(3, 7), itself),
        "sin": Fit(beyond_first_term(mp.sin), 0, 0.6169, either(3, 6), itself),
        "cos": Fit(lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2, 0, 0.6169, either(3, 6), lambda z: z * z),
        "arcsin": Fit(beyond_first_term(mp.asin), 0, 0.25, either(5, 12), itself),
        "arctan": Fit(beyond_first_term(mp.atan), 0, 1, either(8, 20), itself),
        "exp2": Fit(lambda r: (2**r - 1) / r, -0.5, 0.5, either(6, 11), abs),
        "erfc": Fit(scaled_erfc, -1, (last_erfc - 4) / (last_erfc + 4), either(11, 23)),
    }
    if is_single:
        return found | {
            "log2_erfc": Fit(lambda a: mp.log(mp.erfc(a), 2) / a, 0, 4, 9, lambda a: mp.erfc(a) * a / mp.erf(a))
        }
    return found | {
        "erf": Fit(lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, 0, 1, 12),
        "log2_erfc": Fit(lambda t: mp.log(mp.erfc(1 + t), 2), 0, 5, 18, lambda t: mp.erfc(1 + t)),
        "exact_log": Fit(lambda z: (2 * atanh(z) - mp.mpf(2) / 3) / z, 0, 0.02944, 7, lambda z: z * z),
        # For powers in single precision.
        "short_log2": Fit(lambda z: 2 * (1 + z * atanh(z)) / mp.ln2, 0, 0.02944, 5),
        "short_exp2": found["exp2"]._replace(terms=6),
    }


def coefficients(fit: Fit, real: type) -> list[float]:
    """Weighted least squares at Chebyshev's nodes, which comes near the least greatest error."""
    count = 4 * fit.terms
    middle, radius = (mp.mpf(fit.high) + fit.low) / 2, (mp.mpf(fit.high) - fit.low) / 2
    nodes = [middle + radius * mp.cospi((n + mp.mpf(0.5)) / count) for n in range(count)]
    rows = mp.matrix([[fit.weight(x) * x**power for power in range(fit.terms)] for x in nodes])
    goal = mp.matrix([fit.weight(x) * fit.function(x) for x in nodes])
    found = []
    for power in range(fit.terms):  # the higher terms make up for the rounding of the lower
        rest = rows[:, power:]
        found.append(real(float(mp.lu_solve(rest.T * rest, rest.T * goal)[0])))
        goal -= rows[:, power] * mp.mpf(float(found[-1]))
    return found


def erf_pieces() -> list[float]:
    """Power by power, the terms for 16 pieces of [0, 4]. The first piece keeps its relative error small."""
    scale = mp.mpf(3.75)

    def around(centre: int) -> Fit:
        return Fit(lambda r: mp.erf((centre + r) / scale), -0.5, 0.5, 6)

    first = [np.float32(0), *coefficients(Fit(lambda r: mp.erf(r / scale) / r, 0, 0.5, 5), np.float32)]
    found = [first, *(coefficients(around(centre), np.float32) for centre in range(1, 16))]
    return [term for power in zip(*found) for term in power]


def pieces(value: mp.mpf, real: type, *bits: int) -> list[float]:
    """Numbers that add up to `value`. All but the last have so few bits that small multiples of them are exact."""
    found = []
    for count in bits:
        found.append(mp.fadd(value, 0, prec=count))
        value -= found[-1]
    return [real(float(piece)) for piece in (*found, value)]


def table(real: type) -> dict[str, list[float]]:
    is_single = real is np.float32
    short = 15 if is_single else 41  # leaves bits for any exponent
    found = {name: coefficients(fit, real) for name, fit in fits(is_single).items()}
    found |= {"ln2": pieces(mp.ln2, real, short), "log10_2": pieces(mp.log10(2), real, short)}
    found["right_angle"] = pieces(mp.pi / 2, real, 24 if is_single else 53)
    if is_single:
        return found | {"erf_pieces": erf_pieces()}
    return found | {"half_pi": pieces(mp.pi / 2, real, 33, 33, 33)}


def main() -> None:
    lines = [
        '"""Polynomials from the lowest power up, and constants in pieces, by `generated/fit.py`."""',
        "",
    ]
    lines.append("COEFFICIENTS = {")
    for name, real in {"float": np.float32, "double": np.float64}.items():
        lines.append(f'    "{name}": {{')
        for key, numbers in table(real).items():
            texts = [f"{number!s}," for number in numbers]
            lines += [f'        "{key}": [', *(" " * 12 + " ".join(texts[n : n + 4]) for n in range(0, len(texts), 4))]
            lines.append("        ],")
        lines.append("    },")
    TARGET.write_text("\n".join([*lines, "}  # fmt: skip", ""]), encoding="utf-8")


if __name__ == "__main__":
    main()
