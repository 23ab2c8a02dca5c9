"""Each real function, against a wider type, in units of the last place. The bounds are those of the manual."""

import platform
import shutil

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import tcgen

pytestmark = pytest.mark.usefixtures("real_flags")
ONE = "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan erf erfc expit lgamma"
EXACT = "abs floor ceil rint trunc isnan isinf isfinite"
TWO = "power hypot arctan2 logaddexp"
TIGHTER = {0: EXACT, 0.5: "sqrt", 1: "power", 1.5: "exp exp2 log log2 hypot", 2: "log1p sin cos cosh arccos"}
BOUNDS = dict.fromkeys([*ONE.split(), *TWO.split()], 4)
BOUNDS |= {name: bound for bound, names in TIGHTER.items() for name in names.split()}
SPECIAL = {"erf": special.erf, "erfc": special.erfc, "expit": special.expit, "lgamma": special.gammaln}
BY_MACHINE = ["power", "erfc", "tan", "hypot"]  # between them, they use all that differs from machine to machine
COUNT = 5000
SLOW_COUNT = 1500  # of the samples, those that mpmath takes
CLANG = shutil.which("clang")
STRICT = "-Wall -Wextra -Wpedantic -Wshadow -Werror -Wno-unused"  # each part of a long program has all its support code


def spelled(name):
    return "x(i) ** y(i)" if name == "power" else f"{name}(x(i), y(i))" if name in TWO.split() else f"{name}(x(i))"


def edges(dtype):
    info = np.finfo(dtype)
    ends = [info.smallest_subnormal, info.tiny, info.max, np.log(info.max), np.log(info.max) + np.log(2)]
    sizes = np.array([0, 0.5, 1, 2, 3, np.inf, np.nan, 2.0**20, 2.0**info.nmant + 1, np.pi / 2, *ends], dtype)
    return np.r_[sizes, -sizes]


def samples(dtype, count, seed):
    """All of the range, the part of it where functions do not overflow, and the places where they cancel."""
    rng, bits = np.random.default_rng(seed), np.dtype(dtype).itemsize
    sign = rng.choice([-1, 1], count)
    kinds = [
        np.frombuffer(rng.bytes(count * bits), dtype),
        sign * 2 ** rng.uniform(-30, 21, count),
        rng.uniform(-1, 1, count),
        rng.uniform(-8, 8, count),
        rng.uniform(-30, 30, count),
        rng.uniform(-1.2, 1.2, count) * np.log(np.finfo(dtype).max),
        sign * (1 + rng.uniform(-1, 1, count) * 2 ** rng.uniform(-50, -1, count)),
        np.rint(2 ** rng.uniform(0, 19, count)) * (np.pi / 2),
        rng.integers(-40, 40, count),
    ]
    with np.errstate(invalid="ignore"):
        return rng.permutation(np.concatenate([kind.astype(dtype) for kind in kinds])) * 1


def arguments(dtype, count=COUNT):
    x, y, ends = samples(dtype, count, 0), samples(dtype, count, 1), edges(dtype)
    with np.errstate(all="ignore"):  # exponents that take any base to the ends of the range
        y[::4] = np.linspace(-1, 1, len(y[::4])) * np.log(np.finfo(dtype).max) / np.log(abs(x[::4]))
    return np.r_[np.repeat(ends, len(ends)), x], np.r_[np.tile(ends, len(ends)), y]


def truth(name, x, y):
    """In a wider type. SciPy has none for doubles, so there mpmath takes a sample and SciPy the ends."""
    wide = np.float64 if x.dtype == np.float32 else np.longdouble
    if name == "expit":
        return np.exp(-np.logaddexp(0, -x.astype(wide))) if wide is np.float64 else 1 / (1 + np.exp(-x.astype(wide)))
    if name not in SPECIAL:
        return getattr(np, name)(*(z.astype(wide) for z in ((x, y) if name in TWO.split() else (x,))))
    values = SPECIAL[name](x.astype(np.float64)).astype(wide)
    if wide is np.longdouble:
        function = {"erf": mpmath.erf, "erfc": mpmath.erfc, "lgamma": lambda z: mpmath.loggamma(z).real}[name]
        inside = (x != 0) & (((x > 0) | (x % 1 > 0)) & np.isfinite(x) if name == "lgamma" else abs(x) < 30)
        unique, back = np.unique(x[inside], return_inverse=True)
        with mpmath.workdps(25):
            values[inside] = np.array([wide(str(function(mpmath.mpf(z)))) for z in unique.tolist()])[back]
    return values


def errors(name, result, x, y):
    """Infinite where NaN, an infinity or the sign of a zero is wrong."""
    with np.errstate(all="ignore"):
        wanted = truth(name, x, y)
        if result.dtype == bool:
            return np.where(result == wanted, 0, np.inf)
        rounded = wanted.astype(result.dtype)
        scale = abs(rounded) - np.minimum(np.maximum(x, y), 0) if name == "logaddexp" else abs(rounded)
        found = abs(result - wanted) / np.spacing(np.minimum(scale, np.nextafter(np.finfo(x.dtype).max, 0)))
        is_same = ((result == rounded) & ~np.isfinite(result)) | (np.isnan(result) & np.isnan(rounded))
        is_wrong = np.isnan(found) | ((wanted == 0) & (np.signbit(result) != np.signbit(wanted)))
        return np.where(is_same, 0, np.where(is_wrong, np.inf, found))


def all_at_once(names):
    return tcgen.compile(
        "\n".join(f"r_{name}(i) = {spelled(name)}" for name in names), outputs=[f"r_{n}" for n in names]
    )


def machine(monkeypatch, name):
    """Other machines, as far as this one can stand in for them. Warnings are errors."""
    if name == "without fma" and platform.machine() != "x86_64":
        pytest.skip("needs x86")
    if name == "clang" and not CLANG:
        pytest.skip("needs Clang")
    monkeypatch.setenv("CC", CLANG if name == "clang" else "cc")
    flags = {"without fma": "-march=x86-64", "clang": "-mno-avx512f" if platform.machine() == "x86_64" else ""}
    monkeypatch.setenv("TCGEN_CFLAGS", f"{STRICT} {flags.get(name, '')}")


@pytest.mark.parametrize(
    "dtype, where",
    [("float32", "native"), ("float64", "native"), ("float32", "clang"), ("float64", "without fma")],
)
def test_errors_over_the_whole_range(dtype, where, monkeypatch):
    machine(monkeypatch, where)
    x, y = arguments(dtype)
    names, worst = BOUNDS if where == "native" else BY_MACHINE, {}
    for name, result in zip(names, all_at_once(names)(x=x, y=y)):
        count = SLOW_COUNT if dtype == "float64" and name in SPECIAL.keys() - {"expit"} else None
        found = errors(name, result[:count], x[:count], y[:count])
        if found.max() > BOUNDS[name]:
            worst[name] = found.max(), x[found.argmax()], y[found.argmax()]
    assert worst == {}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_what_can_be_exact_is(dtype):
    kernel = all_at_once(["power", "exp2", "log2", "log10", "hypot"])
    info, most = np.finfo(dtype), 2 ** (np.finfo(dtype).nmant + 1)
    pairs = [(a, b, a**b) for a in range(-300, 301) for b in range(60) if abs(a**b) < most]
    pairs += [(a**2**n, 0.5**n, a) for a in range(1, 60) for n in (1, 2)] + [(2, -b, 0.5**b) for b in range(140)]
    x, y, wanted = np.array(pairs, dtype).T
    assert_array_equal(kernel(x=x, y=y)[0], wanted)
    n = np.arange(info.minexp - info.nmant, info.maxexp).astype(dtype)
    twos = np.ldexp(np.ones_like(n), n.astype(int))
    assert_array_equal(kernel(x=n, y=n)[1], twos)
    assert_array_equal(kernel(x=twos, y=n)[2], n)
    n = np.arange(-30, 31).astype(dtype)
    assert_array_equal(kernel(x=np.array([float(f"1e{k:.0f}") for k in n], dtype), y=n)[3], n)
    assert_array_equal(kernel(x=3 * n, y=4 * n)[4], 5 * abs(n))


@pytest.mark.parametrize("dtype, where", [("float32", "native"), ("float64", "without fma")])
def test_a_number_has_the_same_bits_wherever_it_falls(dtype, where, monkeypatch):
    """In a strip, in a tail, at a sparse tensor's entries, in a tile, in a sum, in an unrolled loop, and alone."""
    machine(monkeypatch, where)
    f = "hypot(sin({0}), log(abs({0})))".format
    text = f"""strip(i) = {f("x(i)")}; entries(i) = stored(s(i)) * {f("s(i)")}; alone = {f("x(7)")}
        tile(k,i) = {f("sum(j, A(k,j) * X(j,i))")}; summed(i) = sum(j, stored(D(i,j)) * {f("D(i,j)")})
        jammed(i,j) = stored(R(i,j)) * {f("sum(k, W(i,k) * V(j,k))")}"""
    kernel = tcgen.compile(text, outputs=["strip", "entries", "tile", "summed", "jammed", "alone"])
    x = np.random.default_rng(0).normal(0, 2, 150).astype(dtype)
    x[::5] *= 2**21
    wanted = None
    for part in (slice(None), *(slice(width, 2 * width + 8) for width in range(0, 70, 3))):
        v = x[part]
        sparse = {"s": (v, "s"), "A": (np.ones((1, 1), dtype), "csr"), "D": (np.diag(v), "csr")}
        sparse["R"] = np.ones((1, len(v)), dtype), "csr"
        full = {"x": v, "X": v[None], "V": v[:, None], "W": np.ones((1, 1), dtype)}
        *results, alone = kernel(**full, **{name: tcgen.asarray(*both) for name, both in sparse.items()})
        wanted = results[0] if wanted is None else wanted
        for result in results:
            assert_array_equal(np.asarray(result).ravel(), wanted[part])
        assert alone == wanted[part][7]


def test_a_file_gets_only_the_functions_that_it_uses_and_portable_ones_call_the_c_library():
    source = tcgen.compile("y(i) = tanh(x(i))").source
    assert "vector_tanh" in source and "_log" not in source and "f32" not in source
    assert "= tanh(x_vals[i]);" in tcgen.compile("y(i) = tanh(x(i))", portable=True).source


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_the_square_of_a_modulus_needs_no_root(dtype):
    kernel, parts = tcgen.compile("y(i) = abs(z(i)) ** 2", dtypes={"z": dtype}), edges(np.finfo(dtype).dtype)
    z = np.empty((len(parts), len(parts)), dtype)
    z.real, z.imag = parts, parts[:, None]
    with np.errstate(all="ignore"):
        wanted = np.hypot(z.real, z.imag).ravel() ** 2
    assert_allclose(kernel(z=z.ravel()), wanted, 4 * np.finfo(dtype).eps, strict=True)
    assert "sqrt" not in kernel.source and "cabs" not in kernel.source


SLOPES = {  # where the textbook's formula loses its digits, overflows or gives NaN
    "tanh(x(i))": (30.0, 0, 4 * np.exp(-60)),
    "expit(x(i))": (50.0, 0, np.exp(-50)),
    "arcsin(x(i))": (1 - 2.0**-30, 0, (2.0**-29 - 2.0**-60) ** -0.5),
    "hypot(x(i), y(i))": (3e200, 4e200, 0.6),
    "hypot(y(i), x(i))": (0.0, 0.0, 0),
    "arctan2(x(i), y(i))": (3e-200, 4e-200, 0.16e200),
    "logaddexp(x(i), y(i))": (1000.0, 990.0, 1 / (1 + np.exp(-10))),
    "logaddexp(y(i), x(i))": (-np.inf, -np.inf, 0.5),
}


def test_gradients_are_stable(monkeypatch):
    monkeypatch.setenv("TCGEN_CFLAGS", "-O0")
    for function, (x, y, wanted) in SLOPES.items():
        operands = {"x": [x], "y": [y]} if "y(i)" in function else {"x": [x]}
        slope = tcgen.compile(f"r(i) = {function}").vjp("x")(**operands, dr=[1.0])
        assert_allclose(slope, [wanted], 1e-14, err_msg=function)


def test_the_derivatives_of_lgamma():
    x = np.r_[np.random.default_rng(0).uniform(-20, 40, 200), 1e-8, -1e-8, 1e12]
    first = tcgen.compile("y(i) = lgamma(x(i))").vjp("x")
    second = first.vjp("x")
    assert_allclose(first(x=x, dy=np.ones_like(x)), special.psi(x), 1e-12, 1e-14)
    assert_allclose(second(x=x, dy=np.ones_like(x), ddx=np.ones_like(x)), special.polygamma(1, x), 1e-12)
