"""Imports point one way, and importing tcgen stays light."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "tcgen"
LAYERS = [
    "errors", "dtypes", "threads", "c", "levels", "storage", "notation", "plan", "nest", "lower", "compiler", "explain",
    "runtime", "data", "files", "calls", "prepare", "gradients", "chunked", "api", "__init__", "standalone", "cli",
    "__main__",
]  # fmt: skip


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            for alias in node.names:
                dotted = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                package, layer, *_ = *dotted.split("."), "__init__"
                if package == "tcgen" and layer != "templates":
                    yield layer if layer in LAYERS else "__init__"


def test_each_layer_imports_only_from_those_before_it():
    backwards = [
        f"{path.relative_to(PACKAGE)} imports {layer}"
        for path in PACKAGE.rglob("*.py")
        for layer in imported_layers(path)
        if LAYERS.index(layer) > LAYERS.index(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
    ]
    assert backwards == []


def test_a_first_result_needs_no_optional_or_slow_library(python):
    script = "import sys; tcgen.evaluate('r = x(i)', x=np.ones(2)); print(*sys.modules)"
    assert not {"torch", "dask", "sparse", "sympy"} & set(python(script).split())
