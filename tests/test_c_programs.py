"""What a C program gets beside the kernel: checks, builders, views, results in place, and values computed again."""

import ctypes
import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

from tcgen.cli import main
from tests.test_standalone import GENERATED, SPGEMM, SPMV, STRICT, generate, run

OK, BAD_SHAPE, NO_MEMORY, POSITIONS_OVERFLOW, COORDINATES_OVERFLOW, BAD_OPERAND = 0, 1, 2, 3, 4, 6


def printed(arguments):
    result = CliRunner().invoke(main, ["generate", *shlex.split(arguments), "--name", "k"])
    assert result.exit_code == 0, result.output
    return result.stdout


def run_program(folder, kernels, body, before=""):
    """Of one translation unit, under the sanitizers, which also see leaks."""
    for name, arguments in kernels.items():
        generate(arguments, name, folder)
    includes = "".join(f'#include "{name}.c"\n' for name in kernels)
    (folder / "main.c").write_text(f"#include <assert.h>\n{before}\n{includes}int main(void) {{ {body} }}\n")
    run("cc", "-std=c11", *STRICT, "-fsanitize=address,undefined", "main.c", "-lm", "-o", "main", cwd=folder)
    run(folder / "main")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    text = "r = sum(i, j, A(i,j) + L(i,j) + N(i,j) + W(i,j)) + sum(i, j, k, T(i,j,k))"
    formats = "-f A:csr -f L:coo -f T:sds -f N:csr -t N:int8 --index-type N:int8 -f W:csr -t W:int64"
    generate(f'"{text}" {formats} --portable', "k", folder)
    run("cc", "-shared", "-fPIC", "-fopenmp", "k.c", "-lm", "-o", "k.so", cwd=folder)
    return ctypes.CDLL(folder / "k.so")


def struct(shape, arrays):
    """As the header lays one out. The arrays must outlive it."""
    return np.array([*shape, *(0 if array is None else array.ctypes.data for array in arrays)], np.int64)


@pytest.mark.parametrize(
    ("name", "shape", "indices", "is_sound"),
    [
        ("A", (2, 3), ([0, 2, 3], [0, 2, 1]), True),
        ("A", (0, 0), ([0], None), True),
        ("A", (2, 3), ([0, 2, 3], [2, 0, 1]), False),
        ("A", (2, 3), ([0, 2, 3], [2, 2, 1]), False),
        ("A", (2, 3), ([0, 2, 3], [0, 3, 1]), False),
        ("A", (2, 3), ([0, 2, 3], [-1, 2, 1]), False),
        ("A", (2, 3), ([1, 2, 3], [0, 2, 1]), False),
        ("A", (2, 3), ([0, 2**30, 3], [0, 1, 2]), False),
        ("A", (2, 3), ([0, 2, 3], None), False),
        ("A", (2, 3), (None, None), False),
        ("A", (0, -1), ([0], None), False),
        ("L", (2, 3), ([0, 3], [0, 0, 1], [1, 2, 0]), True),
        ("L", (2, 3), ([0, 3], [0, 1, 0], [0, 1, 2]), False),
        ("L", (2, 3), ([0, 3], [0, 0, 1], [1, 1, 2]), False),
        ("T", (5, 2, 3), ([0, 2], [1, 4], [0, 0, 1, 2, 2], [2, 0]), True),
        ("T", (5, 2, 3), ([0, 2], [1, 4], [0, 0, 0, 1, 2], [2, 0]), False),
        ("T", (5, 2**62, 3), ([0, 2], [1, 4], [0], []), False),
    ],
)
def test_a_check_passes_only_what_the_kernel_can_trust(library, name, shape, indices, is_sound):
    arrays = [*(None if array is None else np.array(array, np.int32) for array in indices), np.ones(3)]
    assert getattr(library, f"k_{name}_check")(struct(shape, arrays).ctypes) == (OK if is_sound else BAD_OPERAND)


def built(library, name, shape, coords, values, index_type="int32"):
    """The status, and then the CSR arrays."""
    fields, coords = np.array([*shape, 1, 1, 1]), np.array(coords, np.int64)
    arguments = fields.ctypes, ctypes.c_int64(len(values)), struct((), coords).ctypes, values.ctypes
    status, arrays = getattr(library, f"k_{name}_from_entries")(*arguments), []
    for address, dtype in zip(fields[2:] if status == OK else (), [index_type, index_type, values.dtype]):
        count = arrays[0][-1] if arrays else shape[0] + 1
        arrays.append(np.frombuffer(ctypes.string_at(int(address), int(count) * np.dtype(dtype).itemsize), dtype))
    assert status == OK or not fields[2:].any()
    getattr(library, f"k_{name}_free")(fields.ctypes)
    return status, *arrays


@pytest.mark.parametrize(("shape", "count"), [((700, 900), 60_000), ((1, 5000), 20_000), ((3, 4), 0)])
def test_building_sorts_entries_and_sums_repeats(library, shape, count):
    rng, expected, stored = np.random.default_rng(0), np.zeros(shape), np.zeros(shape, bool)
    coords = tuple((size * rng.random(count) ** 3).astype(int) for size in shape)
    values = rng.integers(-2, 3, count) / 4
    np.add.at(expected, coords, values)
    stored[coords] = True
    status, positions, columns, sums = built(library, "A", shape, coords, values)
    assert status == OK
    assert_array_equal(np.diff(positions, prepend=0), [0, *stored.sum(1)])
    assert_array_equal(columns, stored.nonzero()[1])
    assert_array_equal(sums, expected[stored])


@pytest.mark.parametrize(
    ("name", "shape", "coords", "values", "status"),
    [
        ("A", (2, 2), [[0, 2], [0, 0]], [1.0, 1], BAD_OPERAND),
        ("A", (2, 2), [[0, 0], [-1, 0]], [1.0, 1], BAD_OPERAND),
        ("A", (2, -2), [[0], [0]], [1.0], BAD_SHAPE),
        ("A", (2**61, 2), [[0], [0]], [1.0], NO_MEMORY),
        ("A", (2, 2**40), [[0], [0]], [1.0], COORDINATES_OVERFLOW),
        ("N", (2, 100), np.divmod(np.arange(128), 100), np.ones(128, np.int8), POSITIONS_OVERFLOW),
        ("N", (1, 1), [[0, 0], [0, 0]], np.int8([100, 28]), BAD_OPERAND),
        ("N", (1, 1), [[0, 0, 0], [0, 0, 0]], np.int8([100, 28, -1]), OK),
        ("W", (1, 1), [[0, 0], [0, 0]], [2**62, 2**62], BAD_OPERAND),
        ("W", (1, 1), [[0, 0], [0, 0]], [2**62, 2**62 - 1], OK),
    ],
)
def test_building_refuses_what_does_not_fit(library, name, shape, coords, values, status):
    assert built(library, name, shape, coords, np.array(values), "int8" if name == "N" else "int32")[0] == status


def test_whichever_allocation_fails_nothing_stays_allocated(tmp_path):
    failing = """#include <stdlib.h>
        static int countdown;
        #define malloc(size) (--countdown == 0 ? NULL : malloc(size))
        #define calloc(count, size) (--countdown == 0 ? NULL : calloc(count, size))"""
    body = """const int64_t rows[] = {1, 0, 1}, columns[] = {0, 1, 0}, *const coords[] = {rows, columns};
        const double values[] = {1, 2, 3};
        k_A A = {.shape = {2, 2}};
        int failures = 0;
        for (; countdown = failures + 1, k_A_from_entries(&A, 3, coords, values) == TCGEN_NO_MEMORY; failures++)
          assert(!A.pos0 && !A.crd1 && !A.vals);
        assert(failures > 5 && countdown > 0 && A.vals[1] == 4);
        k_A_free(&A);"""
    run_program(tmp_path, {"k": '"r = A(i,j)" -f A:dcsr --portable'}, body, failing)


def test_a_symmetric_operand_is_built_from_both_triangles_and_its_gaps_hold_the_fill_value(tmp_path):
    body = """const int64_t rows[] = {1, 0}, columns[] = {0, 1}, *const coords[] = {rows, columns};
        k_A A = {.shape = {2, 2}};
        assert(k_A_from_entries(&A, 1, coords, (double[]){0}) == TCGEN_BAD_VALUE && !A.vals);
        assert(k_A_from_entries(&A, 2, coords, (double[]){2, 3}) == TCGEN_BAD_VALUE && !A.vals);
        assert(k_A_from_entries(&A, 1, coords, (double[]){7}) == TCGEN_OK);
        k_A_free(&A);
        assert(k_A_from_entries(&A, 2, coords, (double[]){0, 0}) == TCGEN_OK && k_A_check(&A) == TCGEN_OK);
        assert(A.pos1[1] == 1 && A.pos1[2] == 1 && A.crd1[0] == 1 && A.vals[0] == 0);
        k_A_free(&A);"""
    run_program(tmp_path, {"k": '"r = A(i,j)" -f A:csr+symmetric --fill A:7 --portable'}, body)
    assert "is given whole" in (tmp_path / "k.h").read_text()


def test_kernels_of_one_unit_share_types_and_work_in_place(tmp_path):
    kernels = {
        "scale": '"B(i,j) = 2 * A(i,j)" -f A:csr',
        "square": f"{SPGEMM} --portable",
        "weigh": '"y(j) = d(j) * M(i,j) * x(i)" -f M:csr',
        "mask": '"z(i) = s(i) * v(i)" -f s:s -f z:d',
        "axpy": '"z(i) = r(i) + b * p(i)"',
    }
    body = """const int32_t starts[] = {0, 1, 3}, columns[] = {1, 0, 1}, ends[] = {0, 1};
        const double values[] = {2, 1, 3}, ones[] = {1, 1};
        const square_A A = {{2, 2}, starts, columns, values};
        square_C B = {.shape = {2, 2}}, C = B;
        assert(scale(&B, &A, 0) == TCGEN_OK);
        const weigh_M doubled = scale_B_view(&B);
        assert(square(&C, &A, &doubled, 0) == TCGEN_OK);

        double array[] = {1, 10};
        axpy_z y = {{2}, array};
        const weigh_M M = square_C_view(&C);
        const weigh_x x = {{2}, ones}, same = axpy_z_view(&y);
        assert(weigh(&y, &same, &M, &x, 0) == TCGEN_OK && array[0] == 10 && array[1] == 340);
        assert(axpy(&y, &same, 2, &same, 0) == TCGEN_OK && array[0] == 30 && array[1] == 1020);
        const mask_s s = {{2}, ends, columns, values};
        assert(mask(&y, &s, &same, 0) == TCGEN_OK && array[0] == 0 && array[1] == 2040);
        square_free(&C);
        scale_free(&B);"""
    run_program(tmp_path, kernels, body)


@pytest.mark.parametrize("columns", [3, 2**31])
def test_again_gives_new_values_in_the_old_arrays_however_long_the_rows(tmp_path, columns):
    body = f"""const int32_t starts[] = {{0, 2, 2, 3}}, inner[] = {{0, 2, 2}};
        const int32_t outer[] = {{1, {columns - 1}, {columns - 1}}};
        const float before[] = {{1, 1, 1}}, after[] = {{16, 2, 4}};
        k_A A = {{{{3, 3}}, starts, inner, before}}, B = {{{{3, {columns}}}, starts, outer, before}};
        k_C C = {{.shape = {{3, {columns}}}}};
        assert(k_again(&C, &A, &B, 0) == TCGEN_BAD_OPERAND && k(&C, &A, &B, 0) == TCGEN_OK);
        const k_C first = C;
        A.vals = B.vals = after;
        assert(k_again(&C, &A, &B, 0) == TCGEN_OK && C.vals == first.vals && C.crd1 == first.crd1);
        assert(C.vals[0] == 32 && C.vals[1] == 6 && C.vals[2] == 8);
        B.shape[0]++;
        assert(k_again(&C, &A, &B, 0) == TCGEN_BAD_SHAPE && C.vals == first.vals);
        k_free(&C);"""
    operands = "-f A:csr -f B:csr -t A:float -t B:float --fill A:inf --fill B:inf"
    run_program(tmp_path, {"k": f'"C(i,j) = min(k, A(i,k) + B(k,j))" {operands} -f C:dcsr --portable'}, body)


@pytest.mark.parametrize(("arguments", "has_it"), [(SPGEMM, True), (f"{SPGEMM} --prune", False), (SPMV, False)])
def test_only_a_pattern_that_follows_from_patterns_can_be_kept(arguments, has_it):
    assert ("int k_again(" in printed(arguments)) == has_it


def test_the_kept_kernels_compile_as_one_unit(tmp_path):
    (tmp_path / "all.c").write_text("".join(f'#include "{path.name}"\n' for path in GENERATED.glob("*.c")))
    run("cc", "-std=c11", *STRICT, "-fopenmp", "-fsyntax-only", f"-I{GENERATED}", tmp_path / "all.c")


@pytest.mark.parametrize(
    ("arguments", "listed"),
    [
        ('"y(i) = b(i) - A(i,j) * x(j)" -f A:csc', "b"),
        ('"y(i) = a(i) * b(i) / sum(j, b(j)) + c(i)" -t c:float', "a"),
        ('"Y(i,j) = A(i,j) + B(j,i) + C(i,j) + D(i,j)" -f C:dd:1,0', "A or D"),
        ('"y(i) = x(i+1) - x(i)"', None),
    ],
)
def test_the_header_lists_what_a_result_may_be_written_over(arguments, listed):
    lines = [line for line in printed(arguments).splitlines() if "may be the same array" in line]
    assert [line.partition(" array as ")[2] for line in lines] == ([f"{listed}."] if listed else [])


def test_the_other_functions_can_be_left_out(tmp_path):
    run("cc", *STRICT, "-DTCGEN_KERNEL_ONLY", "-c", GENERATED / "spgemm.c", cwd=tmp_path)
    assert run("nm", "-g", "--defined-only", tmp_path / "spgemm.o").split()[2::3] == ["spgemm", "spgemm_free"]


@pytest.mark.parametrize("flag", ["-Ofast", "-ffast-math", "-ffinite-math-only"])
def test_fast_math_does_not_compile(flag):
    run("cc", "-E", GENERATED / "spmv.c")
    run("cc", "-E", flag, GENERATED / "spmv.c", ok=False)


@pytest.mark.parametrize(
    ("options", "layout"),
    [
        ("", "ds_f64_i32"),
        ("--index-type A:int64", "ds_f64_i64"),
        ("--index-type B:uint32,int16", "ds_f64_i64_i32"),
        ("--index-type A:int64 --index-type C:int16", "ds_f64_i16"),
    ],
)
def test_a_results_indices_are_as_wide_as_the_operands_unless_declared(options, layout):
    assert f"typedef tcgen_{layout}_result k_C;" in printed(f"{SPGEMM.removesuffix(' -f C:csr')} {options}")


def test_tensors_may_have_the_names_of_the_functions(tmp_path):
    generate('"A_view(i) = A(i) * A_check(i) + again(i) * operand(i)" -f A:s -f again:s -f A_view:s', "k", tmp_path)
    generate(SPMV, "count", tmp_path)
    generate(f"{SPGEMM} -t B:float --portable", long := "k" * 64, tmp_path)
    run("cc", "-std=c11", *STRICT, "-fsyntax-only", "k.c", "count.c", f"{long}.c", cwd=tmp_path)
