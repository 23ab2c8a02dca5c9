"""What to say of a result that does not fit in memory."""

from tcgen.notation.nodes import Program, Symbol
from tcgen.notation.sparsity import is_sparse
from tcgen.storage.format import arranged


def format_advice(program: Program, output: Symbol) -> str:
    """Names a format in which `output` takes memory only where its sparse operands have entries, if there is one."""
    values = [assignment.value for assignment in program.assignments if assignment.target.tensor.name == output.name]
    thin = {tensor.shape[level.mode] for tensor in program.operands for level in tensor.levels[: tensor.sparse_depth]}
    short = {dimension for tensor in program.operands for dimension in tensor.shape} - thin
    compressed = [mode for mode, dimension in enumerate(output.shape) if dimension not in short]
    dense = [mode for mode, dimension in enumerate(output.shape) if dimension in short]
    format = str(arranged("s" * len(compressed) + "d" * len(dense), compressed + dense))
    if not compressed or not any(map(is_sparse, values)) or format == str(output.format):
        return ""
    return f"; with formats={{{output.written_name!r}: {format!r}}} it would hold only what the operands' entries reach"
