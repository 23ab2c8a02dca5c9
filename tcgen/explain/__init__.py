"""Says how a compiled kernel works: as text, or as Graphviz."""

from tcgen.explain.graphviz import as_graphviz
from tcgen.explain.text import as_text

__all__ = ["as_graphviz", "as_text"]
