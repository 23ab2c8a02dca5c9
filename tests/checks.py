"""Runs a program in tcgen and in the dense reference, and compares values, types, fill values and patterns."""

from dataclasses import dataclass, field

import numpy as np

import tcgen
from tests import reference

SHORTHAND = {"csr": "ds", "csc": "ds:1,0", "dcsr": "ss", "coo": "uq"}


@dataclass
class Sparse:
    """A tensor to be, described without tcgen."""

    numbers: np.ndarray
    stored: np.ndarray
    format: tcgen.Format
    fill: object = 0

    def tensor(self):
        coords = np.nonzero(self.stored)
        return tcgen.Tensor.from_coo(coords, self.numbers[coords], self.numbers.shape, self.format, self.fill)

    def value(self):
        numbers = np.where(self.stored, self.numbers, np.array(self.fill, self.numbers.dtype))
        if reference.is_dense(self.format):
            return reference.Value(numbers, outside=self.fill)
        return reference.Value(numbers, reference.in_format(self.stored, self.format), self.fill)

    def __str__(self):
        entries = f"{np.argwhere(self.stored).tolist()} {self.numbers[self.stored].tolist()}"
        return f"{self.numbers.dtype}{self.numbers.shape} in {self.format!r}, fill {self.fill}: {entries}"


def numbers(rng, shape, dtype="float64"):
    """Small multiples of a half, zero among them, on which most arithmetic is exact."""
    kind, whole = np.dtype(dtype).kind, rng.integers(-4, 5, shape)
    imaginary = 1j * rng.integers(-2, 3, shape)
    return np.asarray(
        {"b": whole > -2, "u": abs(whole), "i": whole, "f": whole / 2, "c": whole + imaginary}[kind], dtype
    )


def sparse(shape, format, dtype="float64", *, density=0.4, fill=0, seed=0):
    rng = np.random.default_rng([seed, *shape])
    format = tcgen.Format(SHORTHAND.get(format, format))
    return Sparse(numbers(rng, shape, dtype), rng.random(shape) < density, format, fill)


def symmetric(matrix, kind="symmetric"):
    """With its upper triangle mirrored, and in a format that holds only that."""
    is_upper = np.triu(np.ones(matrix.numbers.shape, bool))
    numbers = np.where(is_upper, matrix.numbers, matrix.numbers.T)
    if kind == "hermitian" and numbers.dtype.kind == "c":
        numbers = np.where(is_upper, numbers, numbers.conj())
        np.fill_diagonal(numbers, numbers.diagonal().real)
    format = tcgen.Format(f"{matrix.format}+{kind}", matrix.format.positions, matrix.format.coordinates)
    return Sparse(numbers, np.where(is_upper, matrix.stored, matrix.stored.T), format, matrix.fill)


def dense(*shape, dtype="float64", seed=0):
    return numbers(np.random.default_rng([seed, 1, *shape]), shape, dtype)


@dataclass
class Case:
    text: str
    operands: dict
    options: dict = field(default_factory=dict)  # of compile
    sizes: dict | None = None
    out: str | None = None  # the operand that `+=` adds to
    threads: tuple = (None,)

    def __str__(self):
        lines = [self.text, f"{self.options}, sizes={self.sizes}, threads={self.threads}"]
        for name, x in self.operands.items():
            lines.append(f"{name}: {f'{x.dtype}{x.shape} {x.tolist()}' if isinstance(x, np.ndarray) else x}"[:400])
        return "\n".join(lines)

    def expected(self):
        formats, fills = dict(self.options.get("formats", {})), dict(self.options.get("fills", {}))
        if isinstance(out := self.operands.get(self.out), Sparse):
            formats[self.out], fills[self.out] = out.format, out.fill
        formats = {name: SHORTHAND.get(format, format) for name, format in formats.items()}
        scalars = [name for name in self.options.get("outputs", ()) if f"{name}(" not in self.text]
        formats |= dict.fromkeys(scalars, "")  # a scalar result is stored; only a temporary can be a gap
        operands = {name: x.value() if isinstance(x, Sparse) else x for name, x in self.operands.items()}
        return reference.expected(self.text, operands, self.sizes, formats, fills)

    def given(self):
        return {
            name: x.tensor() if isinstance(x, Sparse) else x.copy("K") if isinstance(x, np.ndarray) else x
            for name, x in self.operands.items()
        }

    def check(self, kernel=None):
        """Gives the results of the last call."""
        kernel, expected = kernel or tcgen.compile(self.text, **self.options), self.expected()
        names = self.options.get("outputs") or [_last_result(self.text)]
        for threads in self.threads:
            given, untouched = self.given(), self.given()
            out = given.pop(self.out, None)
            results = kernel(given, out=out, sizes=self.sizes, threads=threads)
            for name, result in zip(names, results if isinstance(results, tuple) else [results]):
                _compare(name, result, expected[name], self)
            for name, operand in given.items():
                assert as_bytes(operand) == as_bytes(untouched[name]), f"{name} was changed"
        return results


def check(text, *, sizes=None, out=None, threads=(None,), options=None, formats=None, **operands):
    return Case(text, operands, (options or {}) | {"formats": formats or {}}, sizes, out, threads).check()


def as_bytes(x):
    return b"".join(array.tobytes() for array in (x.to_coo() if isinstance(x, tcgen.Tensor) else [np.asarray(x)]))


def _last_result(text):
    return text.replace(";", "\n").splitlines()[-1].replace("(", " ").split()[0]


def _compare(name, result, expected, case):
    actual, wanted = np.asarray(result), expected.value.numbers
    assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), (
        f"{name} is {actual.dtype}{actual.shape}, not {wanted.dtype}{wanted.shape}"
    )
    right = reference.same(actual, wanted) | np.isinf(expected.slack)
    if wanted.dtype.kind in "fc":
        with np.errstate(all="ignore"):
            right |= abs(actual - wanted) <= expected.slack
    at = tuple(np.argwhere(~right)[:1].ravel().tolist())
    assert right.all(), f"{name}{list(at)} is {actual[at]}, not {wanted[at]} ({np.sum(~right)} of {right.size} differ)"
    if isinstance(result, tcgen.Tensor) and not reference.is_dense(result.format):
        _compare_pattern(name, result, expected, case)


def _compare_pattern(name, result, expected, case):
    value, (coords, _) = expected.value, result.to_coo()
    again = tcgen.Tensor.from_coo(*result.to_coo(), result.shape, result.format, result.fill_value)
    assert np.array_equal(again.to_coo()[0], coords), f"the entries of {name} are not sorted and unique"
    are_gaps_open = np.any(value.open & np.logical_not(value.stored))  # as after a cast of NaN to an integer
    assert are_gaps_open or np.isclose(result.fill_value, value.fill or 0, equal_nan=True), (
        f"the fill value of {name} is {result.fill_value}, not {value.fill}"
    )
    if case.options.get("prune"):
        wanted = ~reference.same(result.to_numpy(), np.array(result.fill_value, result.dtype))
    elif 0 in (case.sizes or {}).values() or any(
        0 in np.shape(getattr(x, "numbers", x)) for x in case.operands.values()
    ):
        return  # whether a sum of nothing is stored is left open
    else:
        wanted = np.broadcast_to(value.stored, result.shape)
    stored, wanted = np.zeros(result.shape, bool), reference.in_format(wanted, result.format)
    stored[tuple(coords)] = True
    if not case.options.get("prune"):
        wanted = wanted | (stored & reference.in_format(np.broadcast_to(expected.widest, result.shape), result.format))
    assert np.array_equal(stored, wanted), (
        f"{name} in {result.format} has surplus entries {np.argwhere(stored & ~wanted)[:5].tolist()} "
        f"and lacks {np.argwhere(wanted & ~stored)[:5].tolist()}"
    )
