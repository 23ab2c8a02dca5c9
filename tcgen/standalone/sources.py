"""A kernel's header and source."""

from tcgen.c.names import is_in_library
from tcgen.c.render import render
from tcgen.calls.recipe import Recipe
from tcgen.compiler import Compiled, compile_program
from tcgen.errors import ArgumentError, quoted
from tcgen.standalone.folder import Files


def compile_recipe(recipe: Recipe) -> Compiled:
    """The C for what was declared, under names that are free in a C program."""
    name = recipe.options.name
    compiled = compile_program(recipe.program, recipe.traits, recipe.options)
    for parameter in compiled.lowered.interface.parameters:
        if is_in_library(parameter.struct):
            raise ArgumentError(
                f"with the name {quoted(name)}, the type of {parameter.name} would be {parameter.struct}, "
                "which is taken in the C library; choose another name"
            )
    return compiled


def source_files(compiled: Compiled) -> Files:
    name = compiled.lowered.interface.name
    return {f"{name}.h": compiled.header, f"{name}.c": compiled.source}


def single_source(compiled: Compiled) -> str:
    """The source, with the declarations of the header in place of its `#include`."""
    header = render("kernel.h.j2", interface=compiled.lowered.interface, plan=compiled.plan, is_inlined=True)
    return compiled.source_with(header.strip())
