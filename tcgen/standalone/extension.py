"""Builds a Python module ahead of time: a cffi extension with the kernel and its manifest, and a file that loads it."""

import keyword
import sys
from pathlib import Path

import cffi

from tcgen.c.render import render
from tcgen.calls.recipe import Recipe
from tcgen.compiler import Compiled
from tcgen.errors import ArgumentError, CompilerError, quoted
from tcgen.runtime.library import ENTRY_DECLARATION, accepted_extras
from tcgen.runtime.toolchain import EXTRAS, NATIVE, Toolchain, scratch_folder
from tcgen.runtime.variant import Variant, callable_source
from tcgen.standalone.folder import Files
from tcgen.standalone.manifest import manifest_of

_DECLARATIONS = f"{ENTRY_DECLARATION}\nconst char *tcgen_manifest(void);\nint tcgen_fits_processor(void);"
_NEEDED_MODULES = "tcgen cffi click jinja2 markupsafe mpmath numpy platformdirs pycparser scipy sympy tqdm xopen"


def module_files(recipe: Recipe, compiled: Compiled) -> Files:
    name = _module_name(recipe.options.name)
    manifest = manifest_of(recipe, Variant.of(compiled))
    source = callable_source(compiled) + render("module/extension.c.j2", manifest=list(manifest.encode()))
    with scratch_folder() as scratch:
        built = _built(f"_tcgen_{name}", source, recipe.options.portable, scratch)
        return {f"{name}.py": render("module/module.py.j2", name=name), built.name: built.read_bytes()}


def _module_name(name: str) -> str:
    if keyword.iskeyword(name):
        raise ArgumentError(f"the name {quoted(name)} is a keyword of Python; choose another")
    if name in sys.stdlib_module_names or name in _NEEDED_MODULES.split():
        raise ArgumentError(f"a module named {quoted(name)} would hide one that Python or tcgen needs; choose another")
    return name


def _built(module: str, source: str, is_portable: bool, scratch: Path) -> Path:
    toolchain = Toolchain.from_environment()
    choices = [extras for extras in EXTRAS if not (is_portable and NATIVE in extras)]
    extras = accepted_extras(toolchain, choices)
    ffi = cffi.FFI()
    ffi.cdef(_DECLARATIONS)
    # In a file of its own, the user's names cannot meet the macros of Python.h.
    with toolchain.built(source, extras, is_linked=False) as kernel:
        ffi.set_source(
            module,
            f"{ENTRY_DECLARATION}\n{render('module/loading.c.j2')}",
            extra_objects=[str(kernel)],
            libraries=["m"],
            extra_compile_args=["-fvisibility=hidden", "-g0"],
            extra_link_args=list(toolchain.flags(extras)),
        )
        try:
            return Path(ffi.compile(tmpdir=str(scratch)))
        except cffi.VerificationError as error:
            raise CompilerError(f"the module could not be built; are Python's C headers installed? {error}") from None
