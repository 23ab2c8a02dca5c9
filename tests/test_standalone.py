"""Generated C in other people's builds: strict compilers, projects that test themselves, and prebuilt modules."""

import importlib
import json
import pickle
import platform
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import cffi
import click
import numpy as np
import pytest
import scipy.sparse

import tcgen
from tcgen.c.render import render
from tcgen.cli import main
from tcgen.standalone import load

ROOT = Path(__file__).parents[1]
GENERATED = ROOT / "generated"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
CFLAGS = f"CFLAGS=-std=c11 -O0 {' '.join(STRICT)}"
SPMV = '"y(i) = A(i,j) * x(j)" -f A:csr'
SPGEMM = '"C(i,j) = A(i,k) * B(k,j)" -f A:csr -f B:csr -f C:csr'


def generate(arguments, name, folder, *options):
    main(["generate", *shlex.split(arguments), "--name", name, "--dir", str(folder), *options], standalone_mode=False)


def run(*command, cwd=None, ok=True):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=300)
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done.stdout


def make(folder, *arguments, ok=True):
    return run("make", "-s", CFLAGS, *arguments, cwd=folder, ok=ok)


class TestKeptKernels:
    def test_they_are_current(self, tmp_path):
        script = runpy.run_path(GENERATED / "generate.py")
        for name in script["KERNELS"]:
            script["generate"](name, tmp_path)
        fresh, kept = ({path.name: path.read_text() for path in f.glob("*.[ch]")} for f in (tmp_path, GENERATED))
        assert kept == fresh, "run `make generate`"

    @pytest.mark.parametrize("openmp", [[], ["-fopenmp"]])
    @pytest.mark.parametrize("compiler", ["gcc", "clang"])
    def test_they_draw_no_warnings(self, compiler, openmp):
        probe = [compiler, *openmp, "-fsyntax-only", "-xc", "/dev/null", *["-include", "omp.h"] * bool(openmp)]
        if not shutil.which(compiler) or subprocess.run(probe, capture_output=True).returncode:
            pytest.skip(f"there is no {compiler} {' '.join(openmp)}")
        run(compiler, "-std=c11", *STRICT, *openmp, "-fsyntax-only", *GENERATED.glob("*.c"))

    def test_they_link_into_one_cpp_program(self, tmp_path):
        generate('"y(i) = alpha * x(i)" -t alpha:complex128 -t x:complex64', "rotate", tmp_path)
        sources = [*GENERATED.glob("*.c"), tmp_path / "rotate.c"]
        uses = "".join(f'#include "{s.stem}.h"\nauto volatile use_{s.stem} = &{s.stem};\n' for s in sources)
        (tmp_path / "main.cpp").write_text(f"""{uses}
            int main() {{
              const std::complex<float> from(1, 2);
              std::complex<double> to;
              const rotate_x x = {{{{1}}, &from}};
              rotate_y y = {{{{1}}, &to}};
              return rotate(&y, {{0, 1}}, &x, 0) || to != std::complex<double>(-2, 1);
            }}""")
        run("cc", "-c", *sources, cwd=tmp_path)
        run("c++", *STRICT, f"-I{GENERATED}", "main.cpp", *tmp_path.glob("*.o"), "-o", "main", cwd=tmp_path)
        run(tmp_path / "main")

    def test_the_example_calls_two(self, tmp_path):
        sources = [ROOT / "examples/standalone/two_hops.c", GENERATED / "spgemm.c", GENERATED / "spmv.c"]
        run("cc", "-std=c11", *STRICT, f"-I{GENERATED}", *sources, "-lm", "-o", tmp_path / "two_hops")
        graph = np.array([[0, 1, 1, 0], [0, 0, 1, 1], [0, 0, 0, 1], [1, 0, 0, 0]])
        assert run(tmp_path / "two_hops").splitlines() == [
            f"from {n}: {row.sum()} in all;" + "".join(f" {row[to]} to {to}" for to in np.flatnonzero(row))
            for n, row in enumerate(graph @ graph)
        ]


class TestFolders:
    def edit(self, path):
        path.write_text(text := f"{path.read_text()}\n// mine\n")
        return text

    @pytest.mark.parametrize("name", ["k.h", "k.c", "k.driver.c", "tcgen_harness.c"])
    def test_an_edited_file_stops_everything_unless_forced(self, tmp_path, name):
        generate(SPMV, "k", tmp_path, "--project")
        self.edit(tmp_path / name)
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        with pytest.raises(click.ClickException, match=f"{name} was edited.*--force"):
            generate('"r = x(i)"', "k", tmp_path)
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
        generate('"r = x(i)"', "k", tmp_path, "--force")
        assert "mine" not in (tmp_path / name).read_text() and "r = x(i)" in (tmp_path / "k.c").read_text()

    def test_an_edited_makefile_is_kept_and_serves_more_kernels(self, tmp_path, capsys):
        generate(SPMV, "first", tmp_path, "--project")
        mine = self.edit(tmp_path / "Makefile")
        generate(SPMV, "second", tmp_path, "--project")
        assert (tmp_path / "Makefile").read_text() == mine and (tmp_path / "second.driver.c").exists()
        assert "Makefile is kept" in capsys.readouterr().err

    def test_other_line_ends_are_no_edit_and_a_file_without_a_checksum_is_saved(self, tmp_path):
        generate(SPMV, "k", tmp_path)
        (tmp_path / "k.h").write_text((tmp_path / "k.h").read_text(), newline="\r\n")
        (tmp_path / "k.c").write_text(earlier := "/* Generated by tcgen. */\nint k;\n")
        generate('"r = x(i)"', "k", tmp_path)
        assert sorted(path.name for path in tmp_path.iterdir()) == ["k.c", "k.c.orig", "k.h"]
        assert (tmp_path / "k.c.orig").read_text() == earlier


PROJECTS = {
    "add_to_dense": '"y(i) += A(i,j) * x(j)" -f A:coo',
    "add_to_sparse": '"C(i,j) += A(i,j)" -f A:csc -f C:csr',
    "window": '"Y(i,j) = X(i+p,j+q) * K(p,q)" -f X:csr -t X:float -t K:float',
    "backwards": '"y(i) = x(4-i) * z(2*i+1) * alpha" -f z:s -t x:int8',
    "place": '"k(i) = argmin(j, A(i,j))" -f A:dcsc --fill A:nan',
    "blocks": '"C(i,j) = A(i,k) * conj(B(k,j))" -f A:sd -t A:complex64 -f B:csr --index-type B:long,uint8',
    "program": '"T(i,j) = A(i,j) * s(j); r = T(i,j) ** 2; G(i,j) = stored(T(i,j)) * r" -f A:csr --results r,G',
    "empty_total": '"t = A(i,j); y(k) = t * x(k)" -f A:csr -f x:s --fill x:inf',
    "diagonal": '"D(i,i) = sum(j, x(i) * (j < i))" -f D:csr',
    "annihilated": '"C(i,j) = A(i,j) / B(i,j)" -f A:csr -f B:csr --prune --portable',
    "truth": '"y(i) = any(j, k, logical_and(B(i,j,k), x(k))) + prod(j, A(i,j))" -f B:sds:2,0,1 -t B:bool -t x:uchar',
    "slope": '"r = X(i,j) * log(sum(k, U(i,k) * V(j,k)))" -f X:csr --vjp U',
    "spread": '"y(i) = x(i+1) - x(i)" --vjp x',
    "gathered": '"C(i,j) = A(i,k) * A(k,j); T(j,i) = C(i,j)" -f A:dcsr -t A:float -f C:coo -f T:csr --results C,T',
    "tug": '"R(i,j) = A(i,k+2) * B(2-i,k) * A(k,j)"',
    "gaps": '"y(i) = min(j, A(i,j))" -f A:sd --fill A:inf',
    "counts": '"y(i) = B(i,j,k) + D(i,j,k)" -f B:dsd -t B:int8 -f D:suq:2,1,0 -t D:uint64 --index-type D:uint16',
    "in_place": '"u(i) = x(i) + a * p(i); s(i) = r(i) - A(i,j) * q(j); t = s(i) * s(i)" -f A:csr --results u,s,t',
    "over_a_copy": '"y(j) = d(j) * A(i,j) * x(i); Z(i,j) = A(i,j) * W(i,j)" -f A:csr -f Z:dd --results y,Z',
    "functions": '"y(i) = tan(x(i) / 9) + sinh(x(i)) * arccos(tanh(x(i))) + lgamma(1 + exp2(x(i))) + erfc(x(i)) * '
    'logaddexp(x(i), A(i,j)) + arctan2(expit(x(i)), hypot(x(i), 1)) + isfinite(log2(x(i))) * rint(x(i))" -f A:csr',
    "structured": '"C(i,j) = 2 * A(i,j); y(i) = D(i,j) + S(i,j)" -f A:bsr2x3 -f D:dia --fill D:3 -f S:csr+symmetric '
    "--results C,y --portable",
    "names": '"int(I) = main(I,α) * sizes(α) / 2" -f main:dcsr',
}


class TestProjects:
    def test_each_agrees_with_its_dense_loops(self, tmp_path):
        for name, arguments in PROJECTS.items():
            generate(arguments, name, tmp_path, "--project")
        assert re.findall(r"(?m)^(\w+): agrees with", make(tmp_path, "test")) == sorted(PROJECTS)

    def test_make_follows_its_flags_whatever_the_kernel_is_called(self, tmp_path):
        generate(SPMV, "Makefile", tmp_path, "--project")
        for flags, has_threads in ([], True), (["OPENMP="], False):
            make(tmp_path, *flags)
            assert ("omp_get" in run("nm", tmp_path / "Makefile.o")) == has_threads
        built_at = (tmp_path / "Makefile.driver").stat().st_mtime_ns
        assert "Makefile: agrees" in make(tmp_path, "OPENMP=", "test")
        assert (tmp_path / "Makefile.driver").stat().st_mtime_ns == built_at

    def test_generating_again_renews_the_driver(self, tmp_path):
        generate(SPMV, "k", tmp_path, "--project")
        generate('"r = x(i) * z(i)"', "k", tmp_path)
        assert "k: agrees" in make(tmp_path, "test")

    @pytest.mark.parametrize(
        ("right", "wrong"),
        [
            ('"r = x(i)" -t x:float', '"r = 1.01 * x(i)" -t x:float'),
            ('"r = A(i,j) * B(i,j)" -f A:csr', '"r = (A(i,j) + 0.000001) * B(i,j)" -f A:csr'),
            ('"y(i) = log(x(i))"', '"y(i) = log(abs(x(i)))"'),
            ('"y(i) = argmax(j, A(i,j))"', '"y(i) = argmin(j, A(i,j))"'),
        ],
    )
    def test_a_wrong_kernel_fails(self, tmp_path, right, wrong):
        generate(right, "k", tmp_path, "--project")
        generate(wrong, "k", tmp_path / "wrong")
        shutil.copy(tmp_path / "wrong/k.c", tmp_path)
        assert "the dense loops give" in make(tmp_path, "test", ok=False)

    @pytest.mark.parametrize(
        ("function", "fault", "complaint"),
        [
            ("k_again", "int k_again(k_C *C, const k_A *A, int threads) { return 0; }", "again goes wrong"),
            ("k_A_check", "int k_A_check(const k_A *A) { return 0; }", "passes a coordinate out of range"),
            ("k_C_view", "k_A k_C_view(const k_C *C) { return (k_A){0}; }", "a view differs"),
            (
                "k_A_from_entries",
                "int k_A_from_entries(k_A *A, int64_t n, const int64_t *const *at, const double *values) {"
                "  return sound(A, n / 2, at, values); }",
                "built wrongly",
            ),
        ],
    )
    def test_a_fault_in_any_other_function_fails(self, tmp_path, function, fault, complaint):
        generate('"C(i,j) = -A(i,j)" -f A:csr --portable', "k", tmp_path, "--project")
        (tmp_path / "faulty.c").write_text(f'#define {function} sound\n#include "k.c"\n#undef {function}\n{fault}')
        run("cc", "faulty.c", "k.driver.c", "tcgen_harness.c", "-lm", "-o", "main", cwd=tmp_path)
        assert complaint in run(tmp_path / "main", "test", ok=False)

    def test_an_unsorted_result_fails(self, tmp_path):
        body = """const int status = k(C, A, B, threads);
            for (int64_t i = 0; i < C->shape[0]; i++)
              if (C->pos1[i + 1] - C->pos1[i] > 1) C->crd1[C->pos1[i]] = C->crd1[C->pos1[i] + 1];
            return status;"""
        assert "not sorted" in run_wrapped(tmp_path, SPGEMM, body, ok=False)

    def test_a_width_that_is_compiled_in_is_the_only_one(self, tmp_path):
        generate('"Y(i,k) = A(i,j) * X(j,k)" -f A:csr --width X:5 --project', "spmm", tmp_path)
        make(tmp_path, "test")
        (tmp_path / "main.c").write_text("""#include "spmm.h"
            int main(void) {
              const int32_t none[] = {0};
              const spmm_A A = {.shape = {0, 0}, .pos1 = none};
              const spmm_X X = {.shape = {0, 6}};
              spmm_Y Y = {.shape = {0, 6}};
              return spmm(&Y, &A, &X, 0) != TCGEN_BAD_SHAPE;
            }""")
        run("cc", "main.c", "spmm.c", "-lm", "-o", "main", cwd=tmp_path)
        run(tmp_path / "main")

    @pytest.mark.parametrize("widths", ["A:4", "Y:4", "X:0", "X:4,4", "X:4 --width Z:5"])
    def test_a_mistaken_width_is_refused(self, tmp_path, widths):
        with pytest.raises(click.ClickException, match="--width"):
            generate(f'"Y(i,k) = A(i,j) * X(j,k) + Z(i,k)" -f A:csr --width {widths}', "spmm", tmp_path)

    def test_bench_takes_the_given_sizes(self, tmp_path):
        generate(f"{SPMV} -d A:300,200", "spmv", tmp_path, "--project")
        report = make(tmp_path, "OPENMP=", "bench")
        assert "spmv: median" in report and "A: 300 x 200" in report


def run_wrapped(folder, arguments, body, ok=True):
    """Tests the kernel `k(C, A, B)` through a function with the given body, which can see and fail its allocations."""
    generate(arguments, "k", folder, "--project")
    (folder / "wrapped.c").write_text(f"""
        #include <assert.h>
        #include <stdlib.h>
        #include "k.h"
        static _Atomic long calls, live, failing = -1;
        static void *counted(void *memory) {{ live += memory != NULL; return memory; }}
        void *k_calloc(size_t n, size_t size) {{ return calls++ == failing ? NULL : counted(calloc(n, size)); }}
        void *k_malloc(size_t size) {{ return calls++ == failing ? NULL : counted(malloc(size)); }}
        void *k_realloc(void *old, size_t size) {{
          return old ? calls++ == failing ? NULL : realloc(old, size) : k_malloc(size);
        }}
        void k_release(void *memory) {{ live -= memory != NULL; free(memory); }}
        int wrapped(k_C *C, const k_A *A, const k_B *B, int threads) {{ {body} }}
    """)
    renamed = ["-Dmalloc=k_malloc", "-Dcalloc=k_calloc", "-Drealloc=k_realloc", "-Dfree=k_release"]
    run("cc", "-fopenmp", "-c", *renamed, "k.c", cwd=folder)
    run("cc", "-c", "-Dk=wrapped", "k.driver.c", cwd=folder)
    run("cc", "-fopenmp", "wrapped.c", "tcgen_harness.c", "k.o", "k.driver.o", "-lm", "-o", "main", cwd=folder)
    return run(folder / "main", "test", ok=ok)


class TestFailures:
    @pytest.mark.parametrize(
        "arguments",
        [
            SPGEMM,
            '"C(i,j) = A(i,j) + B(j,i)" -f A:csr -f B:csr -f C:dcsr',
            '"C(j,k,i) = A(i,j,k) * B(k)" -f A:csf -f C:coo',
            '"C(i,j) = A(i,j) * B(i,k) * B(j,k)" -f A:csr -f B:csr -f C:csr',
        ],
    )
    def test_each_allocation_may_fail_and_nothing_leaks(self, tmp_path, arguments):
        """A kernel may also do without the memory. The last call has all that it asks for, and is compared."""
        body = """for (long n = 0, failures = 0;; n++) {
              assert(live == 0);
              calls = 0, failing = n;
              const int status = k(C, A, B, threads);
              if (calls <= n) { assert(failures); failing = -1; return status; }
              assert(status == TCGEN_OK || (status == TCGEN_NO_MEMORY && live == 0 && !C->vals));
              failures += status != TCGEN_OK;
              k_free(C);
            }"""
        assert "agrees" in run_wrapped(tmp_path, arguments, body)

    def test_sizes_that_disagree_or_outgrow_the_index_type_return_a_status(self, tmp_path):
        body = """k_C wrong = {{C->shape[0] + 1, C->shape[1]}, (void *)1, (void *)1, (void *)1};
            assert(k(&wrong, A, B, threads) == TCGEN_BAD_SHAPE && live == 0);
            k_free(&wrong);
            k_B other = *B;
            wrong.shape[0]--, wrong.shape[1] = other.shape[1] = -1;
            assert(k(&wrong, A, &other, threads) == TCGEN_BAD_SHAPE);
            wrong.shape[1] = other.shape[1] = INT64_C(1) << 40;
            assert(k(&wrong, A, &other, threads) == TCGEN_COORDINATES_OVERFLOW && live == 0);
            k_free(&wrong);
            return k(C, A, B, threads);"""
        assert "agrees" in run_wrapped(tmp_path, SPGEMM, body)


A = np.array([[0, 2, 0], [1, 0, 3.0]])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Two modules in a package, loaded."""
    root = tmp_path_factory.mktemp("modules")
    generate('"y(i) += alpha * A(i,j) * X(j,k)" -f A:csr', "update", root / "built_kernels", "--python")
    generate(f"{SPGEMM} --index-type C:int8", "spgemm", root / "built_kernels", "--python", "--portable")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        modules = {name: importlib.import_module(f"built_kernels.{name}") for name in ("update", "spgemm")}
    return SimpleNamespace(folder=root / "built_kernels", **{name: getattr(m, name) for name, m in modules.items()})


class TestModules:
    @pytest.fixture(autouse=True)
    def no_compiler(self, built, monkeypatch):
        monkeypatch.setenv("CC", "no-such-cc")

    def test_a_fresh_interpreter_imports_one(self, built, python):
        script = "from spgemm import spgemm; A = tcgen.asarray(2 * np.eye(2), 'csr'); print(spgemm(A=A, B=A).values)"
        assert python(script, PYTHONPATH=built.folder) == "[4. 4.]"

    @pytest.mark.parametrize("alpha", [2, 2.0, np.float32(2)])
    @pytest.mark.parametrize("X", [np.arange(6.0).reshape(3, 2), np.arange(6.0).reshape(2, 3).T, [[1, 2]] * 3])
    def test_safe_casts_and_any_dense_layout_pass_quietly(self, built, alpha, X):
        y = np.ones(2)
        with warnings.catch_warnings(action="error"):
            for matrix in [scipy.sparse.csr_array(A.astype("float32")), *[tcgen.asarray(A, "csr")] * 2]:
                assert built.update(alpha=alpha, A=matrix, X=X, out=y) is y
        np.testing.assert_allclose(y, 1 + 6 * (A @ X).sum(axis=1))

    @pytest.mark.parametrize("format", ["dense", "csc", "coo", tcgen.Format("csr", "int64", "int64")])
    def test_other_formats_are_converted_with_a_warning(self, built, format):
        with pytest.warns(tcgen.PerformanceWarning, match="A is converted") as caught:
            product = built.spgemm(A=tcgen.Tensor.from_numpy(A, format), B=scipy.sparse.csr_array(A.T))
        assert np.array_equal(product.to_numpy(), A @ A.T) and caught[0].filename == __file__

    def test_what_it_was_not_built_for_is_refused(self, built):
        matrix, full = tcgen.asarray(A, "csr"), tcgen.asarray(np.ones((12, 12)), "csr")
        for mistake, words in [
            (lambda: built.spgemm(A=matrix.astype(complex), B=matrix), "complex128"),
            (lambda: built.spgemm(A=matrix, B=matrix), "size"),
            (lambda: built.spgemm(A=matrix), "B is missing"),
            (lambda: built.spgemm(A=full, B=full), "int8"),
            (lambda: built.spgemm(A=full, B=full, out=np.empty((12, 12))), "built for C"),
            (lambda: built.update(alpha=1, A=matrix, X=A.T, out=np.ones(2, "float32")), "built for y"),
        ]:
            with pytest.raises(tcgen.Error, match=words):
                mistake()

    def test_it_is_an_ordinary_kernel_otherwise(self, built):
        assert pickle.loads(pickle.dumps(built.spgemm)).source == built.spgemm.source


@pytest.mark.skipif(platform.machine() != "x86_64" or sys.platform != "linux", reason="reads x86's flags in /proc")
@pytest.mark.parametrize(
    "option", ["avx2", "movbe", "sse4a", "xop", "avx512vbmi", "avx512vbmi2", "avx512vnni", "avx512bitalg", "gfni"]
)
def test_a_module_knows_whether_this_processor_has_what_it_was_built_for(tmp_path, option):
    listed = re.search(r"(?m)^flags\s*:(.*)", Path("/proc/cpuinfo").read_text())[1].replace("_", "").split()
    (tmp_path / "needs.c").write_text(render("module/extension.c.j2", manifest=[]))
    main_function = "int main(void) { return !tcgen_fits_processor() || !tcgen_needs[0][0]; }"
    (tmp_path / "main.c").write_text(f"{render('module/loading.c.j2')}\n{main_function}")
    run("cc", f"-m{option}", "-c", "needs.c", cwd=tmp_path)
    run("cc", "main.c", "needs.o", "-o", "main", cwd=tmp_path)
    run(tmp_path / "main", ok=option in listed)
    assert f"#ifdef __{option.upper()}__" in (tmp_path / "needs.c").read_text()


# Never edit this: built modules hold such text for ever. Its numbering of dimensions is not the parser's.
VERSION_1 = """{"version": 1,
  "recipe": {"version": 1, "text": "y(i) += A(i,j) * x(j+1)", "formats": {"A": ["ds", null, null]}, "dtypes": {},
             "fills": {}, "outputs": null, "prune": false, "order": null, "portable": false, "name": "old"},
  "operands": [
    {"name": "x", "dimensions": [0], "dtype": "float64", "format": ["d", null, null], "fill": 0.0},
    {"name": "A", "dimensions": [2, 1], "dtype": "float64", "format": ["ds", "int32", "int32"], "fill": 0.0},
    {"name": "y", "dimensions": [2], "dtype": "float64", "format": ["d", null, null], "fill": 0.0}],
  "outputs": [{"name": "y'", "dimensions": [2], "dtype": "float64", "format": ["d", null, null], "fill": 0.0}],
  "indices": [["i", 2], ["j", 1]], "nonempty": [],
  "bounds": [{"tensor": "x", "dimensions": [0], "mode": 0, "terms": [["j", 1, 1]], "offset": 1}],
  "lenders": {}, "in_place": {"y'": "y"}}"""


class TestManifests:
    def extension(self, manifest, fits=True):
        """A stand-in for a built module, whose entry takes its arguments as version 1 says."""
        ffi = cffi.FFI()

        @ffi.callback("int(int64_t *, void **, int)")
        def entry(sizes, arrays, threads):
            types = ["double", "int32_t", "int32_t", "double", "double", "double"]
            x, pos, crd, vals, _, y = (ffi.cast(f"{type} *", arrays[n]) for n, type in enumerate(types))
            for i in range(sizes[2]):
                y[i] += sum(vals[p] * x[crd[p] + 1] for p in range(pos[i], pos[i + 1]))
            return 0

        text = ffi.new("char[]", manifest.encode())
        library = SimpleNamespace(tcgen_entry=entry, tcgen_manifest=lambda: text, tcgen_fits_processor=lambda: fits)
        return SimpleNamespace(ffi=ffi, lib=library, __name__="_tcgen_old")

    def test_version_1_still_loads(self):
        kernel, x = load(self.extension(VERSION_1)), np.arange(4.0)
        assert np.array_equal(kernel(A=scipy.sparse.csr_array(A), x=x, out=np.ones(2)), 1 + A @ x[1:])
        with pytest.raises(tcgen.Error, match="reaches 3"):
            kernel(A=scipy.sparse.csr_array(A), x=x[:3], out=np.ones(2))

    def test_a_later_version_is_refused(self):
        with pytest.raises(tcgen.Error, match="newer"):
            load(self.extension(json.dumps({"version": 2})))

    def test_another_processor_is_refused(self):
        with pytest.raises(tcgen.Error, match="--portable"):
            load(self.extension(VERSION_1, fits=False))
