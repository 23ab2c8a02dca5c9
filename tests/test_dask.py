"""Kernels and files over Dask arrays."""

import re
import time
import tracemalloc
from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import sparse
from distributed import Client, as_completed, wait
from numpy.testing import assert_allclose, assert_array_equal

import tcgen
from tcgen.chunked import reading, shipping

rng = np.random.default_rng(0)
A, B = (rng.random(shape) * (rng.random(shape) < 0.3) for shape in [(12, 12), (12, 12, 12)])
A[3] = 0
U, V = rng.random((2, 12, 4)) + 0.1
x = rng.random(12) + 0.1
MTTKRP = "Y(j,r) = B(i,j,k) * U(i,r) * V(k,r)"
ENTROPY = "r = A(i,j) * log(sum(k, U(i,k) * V(j,k)))"


@pytest.fixture(autouse=True)
def in_this_process(tmp_path):
    with dask.config.set(scheduler="synchronous", temporary_directory=str(tmp_path)):
        yield


def chunked(array, chunks, kind=sparse.COO.from_numpy):
    """Each chunk is converted by itself, since pydata/sparse takes seconds to compile its own slicing."""
    meta = kind(np.zeros((0,) * array.ndim, array.dtype))
    return da.from_array(array, chunks).map_blocks(kind, meta=meta)


def pieces(lazy):
    return dask.compute(*lazy.to_delayed().ravel())


def dense(lazy):
    """The chunks put together by NumPy, each of the shape and type that the array promises."""
    assert isinstance(lazy, da.Array)
    whole = np.empty(lazy.shape, lazy.dtype)
    for place, piece in zip(da.core.slices_from_chunks(lazy.chunks), pieces(lazy)):
        assert (piece.shape, piece.dtype) == (whole[place].shape, lazy.dtype)
        assert isinstance(piece, sparse.COO) == isinstance(lazy._meta, sparse.COO)
        whole[place] = piece.todense() if isinstance(piece, sparse.COO) else piece
    return whole


def operands_of(text, **others):
    every = {"A": chunked(A, (5, 7)), "B": chunked(B, (4, 12, 6)), "U": U, "V": V, "x": x} | others
    return {name: value for name, value in every.items() if re.search(rf"\b{name}\(", text)}


def count_of(label, lazy):
    return sum(key[0].startswith(f"tcgen-{label}") for key in lazy.dask)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y(i) = A(i,j) * x(j) + x(i)", A @ x + x),
        ("C(i,j) = A(i,k) * A(k,j)", A @ A),
        ("C(i,j) = A(i,j) + A(j,i)", A + A.T),
        (MTTKRP, np.einsum("ijk,ir,kr->jr", B, U, V)),
        (ENTROPY, (A * np.log(U @ V.T)).sum()),
        ("y(i) = sqrt(sum(j, A(i,j) ** 2))", np.linalg.norm(A, axis=1)),
        ("r = max(i, sum(j, A(i,j)))", A.sum(1).max()),
        ("r = sum(i, j, A(i,j)) * sum(i, j, A(i,j))", A.sum() ** 2),
        ("y(j) = max(i, A(i,j) - U(i,2))", (A - U[:, 2:3]).max(0)),
        ("y(i) = prod(j, A(i,j) + 1)", (A + 1).prod(1)),
        ("y(i) = any(j, A(i,j) > 0.8)", (A > 0.8).any(1)),
        ("y(i) = (j < i) * A(i,j) * j", (np.tril(A, -1) * np.arange(12)).sum(1)),
        ("y(i) = A(i,i) + A(6,i)", A.diagonal() + A[6]),
        ("y(i) = A(i+1,j) - A(i,11-j)", np.diff(A.sum(1))),
        ("D(i,i) = A(i,j)", np.diag(A.sum(1))),
        ("t(i) = A(i,j); t(i) += 1; C(i,j) = A(i,j) / t(i)", A / (A.sum(1, keepdims=True) + 1)),
    ],
)
def test_chunks_give_what_the_whole_gives(text, expected):
    result = dense(tcgen.evaluate(text, **operands_of(text), sizes={"j": 12} if "11-j" in text else None))
    assert result.dtype == expected.dtype
    assert_allclose(result, expected, atol=1e-12)


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array, sparse.COO.from_numpy, sparse.GCXS.from_numpy])
def test_chunks_of_every_kind_meet_other_chunkings_and_empty_chunks(kind):
    left, right = chunked(A, ((0, 5, 0, 7), (7, 5, 0)), kind), da.from_array(x, 5)
    assert_allclose(dense(tcgen.evaluate("y(i) = A(i,j) * x(j)", A=left, x=right)), A @ x)


@pytest.mark.parametrize("held", [A, scipy.sparse.csr_array(A), tcgen.asarray(A, "csr")])
def test_operands_in_memory_are_cut_to_match(held):
    lazy = tcgen.evaluate("y(i) = a * A(i,j) * x(j)", a=2, A=held, x=da.from_array(x, 5))
    assert_allclose(dense(lazy), 2 * A @ x)


def test_nothing_is_computed_early_and_later_edits_are_not_seen():
    seen, vector = [], x.copy()
    matrix = da.from_array(A, 6).map_blocks(lambda chunk: seen.append(1) or chunk, meta=A[:0, :0])
    lazy = tcgen.evaluate("y(i) = A(i,j) * x(j)", A=matrix, x=vector)
    vector[:] = 0
    assert not seen
    assert_allclose(lazy.compute(), A @ x)


def test_a_convolution_reads_across_the_edges_of_chunks():
    lazy = tcgen.evaluate("y(i) = x(2*i+p) * w(p)", x=da.from_array(x, 4), w=da.from_array(x[:3], 2))
    assert len(lazy.chunks[0]) > 1
    assert_allclose(dense(lazy), np.correlate(x, x[:3])[::2])


@pytest.mark.parametrize("search", [np.argmin, np.argmax])
def test_a_search_gives_the_first_global_coordinate(search):
    tied = np.round(A * 2)
    tied[1, [6, 10]] = np.nan
    lazy = tcgen.evaluate(f"y(i) = {search.__name__}(j, A(i,j))", A=chunked(tied, (5, 3)))
    assert_array_equal(dense(lazy), search(tied, axis=1))


def test_an_index_of_size_zero():
    empty = da.zeros((4, 0), chunks=2)
    assert_array_equal(dense(tcgen.evaluate("y(i) = A(i,j) + 1", A=empty)), np.ones(4))
    assert dense(tcgen.evaluate("y(j) = A(i,j)", A=empty)).shape == (0,)


def test_unstored_zeros_annihilate_in_a_later_stage():
    lazy = tcgen.evaluate("y(i) = sum(j, A(i,j)) * x(i)", A=chunked(A, (5, 7)), x=np.full(12, np.inf))
    assert_array_equal(dense(lazy), np.where(A.any(1), np.inf, 0))


def test_a_factor_meets_the_whole_sum():
    lazy = tcgen.evaluate("y(i) = sum(j, A(i,j)) / x(i)", A=da.from_array(np.array([[3.0, -1]]), 1), x=np.zeros(1))
    assert dense(lazy) == [np.inf]


def test_fill_values_pass_through():
    lengths = np.where(A > 0, A, np.inf)
    graph = chunked(lengths, 6, lambda chunk: sparse.COO.from_numpy(chunk, fill_value=np.inf))
    lazy = tcgen.evaluate("C(i,j) = min(k, A(i,k) + A(k,j))", A=graph)
    assert {piece.fill_value for piece in pieces(lazy)} == {np.inf}
    assert_allclose(dense(lazy), (lengths[:, :, None] + lengths).min(1))


def test_declarations_apply_to_the_whole_result():
    kernel = tcgen.compile("y(i) = A(i,j)", {"A": "csr", "y": "s"}, {"y": "float32"}, {"y": 1}, prune=True)
    lazy = kernel(A=da.from_array(np.array([[1e9 + 1, -1e9], [1e9 + 2, -1e9], [0, 0]]), (3, 1)))
    (piece,) = pieces(lazy)
    assert (piece.dtype, piece.fill_value, piece.nnz) == (np.float32, 1, 2)
    assert dense(lazy).tolist() == [1, 2, 0]


def test_a_program_gives_several_results_and_never_forms_a_bulky_temporary():
    n = 300_000  # P would take 720 GB
    counts = sparse.COO([[0, n - 1], [n - 1, 5]], [2.0, 3.0], (n, n))
    factor = np.random.default_rng(1).random((n, 2)) + 0.1
    kernel = tcgen.compile(
        "P(i,j) = U(i,k) * U(j,k); r = A(i,j) * log(P(i,j)); Q(i,j) = A(i,j) / P(i,j)", outputs=["r", "Q"]
    )
    matrix = da.from_delayed(dask.delayed(counts), (n, n), meta=sparse.zeros((0, 0)))
    loss, ratios = kernel(A=matrix, U=da.from_array(factor, (n, 1)))
    products = (factor[[0, n - 1]] * factor[[n - 1, 5]]).sum(1)
    assert_allclose(dense(loss), counts.data @ np.log(products))
    assert_allclose(pieces(ratios)[0].data, counts.data / products)


def test_chunks_too_large_to_join_name_the_index_to_rechunk():
    with dask.config.set({"array.chunk-size": 200}):
        with pytest.raises(tcgen.Error, match=r"Rechunk U so that k is in one chunk, as in U.rechunk\({1: -1}\)"):
            tcgen.evaluate(ENTROPY, **operands_of(ENTROPY, U=da.from_array(U, (12, 2))))
        lazy = tcgen.evaluate(ENTROPY, **operands_of(ENTROPY, A=A, U=da.from_array(U, (12, 2))))
    assert_allclose(dense(lazy), (A * np.log(U @ V.T)).sum())


def test_gradients():
    by_factor, by_counts = tcgen.compile(ENTROPY).vjp("U", "A")(**operands_of(ENTROPY), dr=1)
    assert_allclose(dense(by_factor), A / (U @ V.T) @ V)
    assert_allclose(dense(by_counts), np.where(A != 0, np.log(U @ V.T), 0))
    by_signal = tcgen.compile("y(i) = x(i+1) - x(i)").vjp("x")(x=da.from_array(x, 5), dy=da.from_array(x[1:], 4))
    assert_allclose(dense(by_signal), -np.diff(x[1:], prepend=0, append=0))


def test_einsum_broadcasts_and_its_sparse_result_concatenates():
    result = tcgen.einsum("ij,ij->ij", chunked(A, (5, 7)), da.from_array(x[None], 5)).compute()
    assert isinstance(result, sparse.COO)
    assert_allclose(result.todense(), A * x)


def test_blocks_share_a_kernel_with_one_thread():
    matrix, text = chunked(A, (5, 7)).persist(), "y(i) = (j < i) * A(i,j) * j"
    shipping._caller.cache_clear()
    for threads in None, 2:
        lazy = tcgen.evaluate(text, A=matrix, threads=threads)
        lazy.compute()
        functions = [getattr(task, "func", None) for task in lazy.dask.values()]
        assert {f.threads for f in functions if isinstance(f, shipping.Shipped)} == {threads or 1}
    assert (count_of("block", lazy), count_of("combine", lazy)) == (6, 3)
    assert shipping._caller.cache_info().misses == 2


@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.coo_array, sparse.COO.from_numpy])
def test_an_edit_to_a_persisted_chunk_is_seen(kind):
    matrix, total = chunked(A, 6, kind).persist(), tcgen.compile("r = A(i,j)", {"A": "csc"})
    assert_allclose(total(A=matrix).compute(), A.sum())
    for piece in pieces(matrix):
        piece.data *= 2
    assert_allclose(total(A=matrix).compute(), 2 * A.sum())


def test_an_operand_may_have_a_name_that_python_normalises():
    assert_allclose(dense(tcgen.evaluate("y(i) = \N{MICRO SIGN} * x(i)", μ=2, x=da.from_array(x, 5))), 2 * x)


@pytest.mark.parametrize("line", [da.from_array(A[:, :1], 5), chunked(A[:, :1].T, 5, scipy.sparse.csr_array)])
def test_one_column_or_row_serves_as_a_vector(line):
    assert_allclose(dense(tcgen.evaluate("y(i) = A(i,j) * x(j)", A=A, x=line)), A @ A[:, 0])


def test_equal_calls_have_the_same_tasks_and_others_do_not():
    def called(text="y(i) = a * A(i,j) * x(j)", declared=None, **changes):
        return tcgen.compile(text, dtypes=declared)(**{"a": 2, "A": A.copy(), "x": da.from_array(x, 5)} | changes)

    assert called().dask.keys() == called().dask.keys()
    others = [
        called("y(i) = a + A(i,j) * x(j)"),
        called(declared={"y": "float32"}),
        called(a=3),
        called(A=A.T),
        called(A=scipy.sparse.csr_array(A)),
        called(A=tcgen.asarray(scipy.sparse.csr_array(A), fill_value=1)),
        called(x=da.from_array(x, 4)),
        called(threads=2),
    ]
    assert len({lazy.name for lazy in [called(), *others]}) == len(others) + 1


def test_calls_and_files_work_with_query_planning(python):
    script = """
import dask.array as da
tcgen.write("a.mtx", tcgen.asarray(np.diag([1.0, 2, 3]), "csr"))
x = (da.ones(3, chunks=1) + 1).rechunk(2)
y = tcgen.evaluate("y(i) = A(i,j) * x(j)", A=tcgen.read("a.mtx", chunks=2), x=x)
print(da.array_expr_enabled(), (y + 1).compute(), tcgen.evaluate("r = y(i)", y=y).compute())"""
    assert python(script, DASK_ARRAY__QUERY_PLANNING=True) == "True [3. 5. 7.] 12.0"


@pytest.mark.parametrize(
    ("declared", "arguments", "message"),
    [
        ({}, {"x": x[1:]}, "j has size 12 in mode 1 of A, but 11"),
        ({}, {"x": da.ones((12, 2))}, r"x has 1 subscripts, but its shape is \(12, 2\)"),
        ({}, {"x": da.ones(12)[da.ones(12) > 0]}, "compute_chunk_sizes"),
        ({}, {"x": da.ones(12, dtype="longdouble")}, "x has the type"),
        ({}, {"out": np.zeros(12)}, "no out="),
        ({}, {"z": x}, "'z' is not an operand"),
        ({}, {"x": SimpleNamespace(requires_grad=True)}, "autograd cannot follow x"),
        ({}, {"threads": 0}, "threads must be"),
        ({"dtypes": {"A": "float32"}}, {}, "A was declared float32"),
        ({"fills": {"A": 1}}, {}, "A was declared with the fill value"),
    ],
)
def test_mistakes_are_refused_at_the_call(declared, arguments, message):
    with pytest.raises(tcgen.Error, match=message):
        tcgen.compile("y(i) = A(i,j) * x(j)", **declared)(**{"A": chunked(A, 6), "x": x} | arguments)


def test_a_chunk_that_breaks_its_promise_is_refused():
    short = da.from_array(x, 6).map_blocks(lambda chunk: chunk[1:], meta=x[:0])
    with pytest.raises(tcgen.Error, match=r"a chunk of x has the shape \(5,\)"):
        tcgen.evaluate("r = x(i)", x=short).compute()


@pytest.mark.parametrize(
    ("name", "array", "format", "chunks"),
    [
        ("a.mtx", A, "csr", (5, 7)),
        ("a.mtx.gz", A, "dense", ((0, 12), (2, 10))),
        ("b.tns", B, "csf", {0: 5, 1: -1, 2: 1}),
        ("x.tns", x, "s", "auto"),
        ("zero.tns", 0 * A, "csr", 6),
    ],
)
def test_a_file_is_read_into_chunks(tmp_path, monkeypatch, name, array, format, chunks):
    monkeypatch.setattr(reading, "_BATCH", 50)
    tcgen.write(tmp_path / name, tcgen.Tensor.from_numpy(array, format))
    lazy = tcgen.read(tmp_path / name, chunks=chunks)
    (tmp_path / name).unlink()  # it has been parsed for the last time
    assert lazy.chunks == da.empty(array.shape, chunks=chunks).chunks
    assert isinstance(lazy._meta, np.ndarray) == (format == "dense")
    assert_array_equal(dense(lazy), array)


def test_symmetry_and_repeats_cross_chunks(tmp_path):
    (path := tmp_path / "a.mtx").write_text(
        "%%MatrixMarket matrix coordinate integer symmetric\n2 2 3\n2 1 5\n1 1 1\n2 1 2\n"
    )
    assert dense(tcgen.read(path, chunks=1, dtype="int8")).tolist() == [[1, 7], [7, 0]]


def test_auto_chunks_go_by_the_stored_entries(tmp_path):
    (path := tmp_path / "a.tns").write_text("".join(f"{n}000000 {n}000000 1\n" for n in range(1, 101)))
    with dask.config.set({"array.chunk-size": 600}):
        assert 4 <= tcgen.read(path, chunks="auto").npartitions <= 9


def test_a_file_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_BATCH", 1000)
    monkeypatch.setattr("tcgen.files.lines._BLOCK_CHARACTERS", 10_000)
    (path := tmp_path / "a.tns").write_text("1 1 1\n2 2 1\n" * 50_000)
    tracemalloc.start()
    lazy = tcgen.read(path, chunks=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100_000 * 8  # not even the values alone
    assert dense(lazy).tolist() == [[50_000, 0], [0, 50_000]]


@pytest.mark.parametrize(
    ("text", "chunks", "message"),
    [
        ("1 1 1\n2 2 x\n", 1, "line 2"),
        ("2 2 1\n", (1, 1, 1), "does not fit the shape"),
        ("2 2 1\n", ((1, 2), (2,)), "does not fit the shape"),
        ("2 2 1\n", "big", "does not fit the shape"),
        ("2 2 1\n", 0, "does not fit the shape"),
        ("9000000000 2 1\n", 1, "over 1,048,576 chunks"),
    ],
)
def test_a_bad_file_or_chunking_is_refused_and_leaves_nothing(tmp_path, text, chunks, message):
    (path := tmp_path / "a.tns").write_text(text)
    with pytest.raises(tcgen.Error, match=message):
        tcgen.read(path, chunks=chunks)
    assert list(tmp_path.iterdir()) == [path]


def test_dask_is_imported_only_when_needed(python):
    assert python("import sys; tcgen.evaluate('r = x(i)', x=[1.0]); print('dask' in sys.modules)") == "False"


def test_two_worker_processes_of_which_one_is_restarted(tmp_path):
    tcgen.write(tmp_path / "b.tns", tcgen.Tensor.from_numpy(B, "csf"))
    gate = tmp_path / "gate"

    def held_back(chunk, block_id):
        while block_id[0] == 2 and not gate.exists():
            time.sleep(0.02)
        return chunk

    cluster = {"host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=2, threads_per_worker=2, **cluster) as client:
        tensor = tcgen.read(tmp_path / "b.tns", chunks=(4, 6, 12))
        matrix = chunked(A, (5, 7)).persist()
        wait(matrix)
        assert_allclose(dense(tcgen.evaluate("C(i,j) = A(i,k) * A(k,j)", A=matrix)), A @ A)
        assert_allclose(dense(tcgen.evaluate(ENTROPY, A=matrix, U=U, V=V)), (A * np.log(U @ V.T)).sum())

        lazy = tcgen.evaluate(MTTKRP, B=tensor.map_blocks(held_back, meta=tensor._meta), U=U, V=V)
        tasks = [key for key in lazy.dask if key[0].startswith("tcgen-block")]
        partials = client.get(dict(lazy.dask), tasks, sync=False)
        running, first = client.compute(lazy), next(as_completed(partials))
        (holder, *_) = client.who_has([first])[first.key]
        assert not running.done()
        assert client.restart_workers([holder]) == {holder: "OK"}
        gate.touch()
        assert_allclose(running.result(timeout=120), np.einsum("ijk,ir,kr->jr", B, U, V))
