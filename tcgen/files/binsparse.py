"""Binsparse 0.1 in HDF5: a description in JSON, and the arrays of each level.

The reference library refuses the version that most files state, and ignores their symmetry.
"""

import json
import re
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tcgen.dtypes import VALUE_TYPES, Array, fill_value_of
from tcgen.errors import quoted
from tcgen.files.casts import held
from tcgen.files.contents import Contents, Source, Target
from tcgen.files.hdf5 import array_in, attribute_of, nodes_with, open_hdf5
from tcgen.files.paths import File
from tcgen.files.places import Places
from tcgen.files.symmetry import Symmetry
from tcgen.files.whole import array_contents, cast, stored_contents
from tcgen.storage.assemble import without_map
from tcgen.storage.expand import to_dense
from tcgen.storage.format import MAX_ORDER, Format, arranged, for_order, is_dense, modes_of, unmapped
from tcgen.storage.layout import runs_of, shape_of
from tcgen.storage.stored import Stored
from tcgen.storage.validate import from_arrays

Json: TypeAlias = dict[str, Any]

_NAMED_FORMATS = {
    "DVEC": "d", "DMATR": "dd", "DMATC": "dd:1,0", "DMAT": "dd", "CVEC": "s", "VEC": "s", "CSR": "ds", "CSC": "ds:1,0",
    "DCSR": "ss", "DCSC": "ss:1,0", "COOR": "uq", "COOC": "uq:1,0", "COO": "uq",
}  # fmt: skip
_SYMMETRIES: dict[str, Symmetry] = {
    "general": "general",
    "symmetric": "symmetric",
    "hermitian": "hermitian",
    "skew_symmetric": "skew-symmetric",
}
_MOST_UNBACKED = 1 << 24  # values that one `iso` value may stand for, beyond those that indices account for


class _Arrays(NamedTuple):
    """The named arrays of one tensor, decoded as its `data_types` say."""

    file: File
    group: Any
    types: Json

    def indices(self, name: str) -> Array:
        return array_in(self.file, self.group, name)

    def values(self, name: str, count: int, most: int) -> Array:
        spelling = self.types.get(name)
        match = re.fullmatch(r"(iso\[)?(complex\[)?(\w+)\]*", str(spelling))
        if not match or match[3] not in (("float32", "float64") if match[2] else (*VALUE_TYPES, "bint8")):
            raise self.file.error(f"array {name}", f"{quoted(spelling)} is no type of Binsparse")
        dtype = VALUE_TYPES["bool" if match[3] == "bint8" else match[3]]
        values = held(Places(self.file), array_in(self.file, self.group, name).ravel(), dtype)
        values = values.view(np.result_type(dtype, 1j)) if match[2] else values
        if len(values) != (1 if match[1] else count):
            raise self.file.error(f"array {name}", f"it has {len(values)} values of {spelling}, for {count} entries")
        if match[1] and count > most:
            raise self.file.error(f"array {name}", f"one value would be repeated {count} times; the limit is {most}")
        return values.repeat(count) if match[1] else values


def read(source: Source) -> Contents:
    file = source.file
    with open_hdf5(file, source.stream, "r") as root:
        if source.name is None and "binsparse" in root.attrs:
            group = root
        else:
            groups = nodes_with(root, "binsparse")
            group = groups[source.chosen(list(groups), "Binsparse tensor")]
        document = json.loads(attribute_of(file, group, "binsparse"))
        description = document.get("binsparse", document)
        if missing := [key for key in ("version", "shape", "data_types") if key not in description]:
            raise file.error(None, f"the description lacks {missing[0]}")
        if not re.fullmatch(r"0\.\d+(\.\d+)?", str(description["version"])):
            raise file.error(None, f"the version is {quoted(description['version'])}; tcgen reads Binsparse 0.1")
        shape = shape_of(description["shape"], file.path)
        format = for_order(_format(file, description, document.get("tcgen")), len(shape), file.path)
        stored = _stored(source, description, _Arrays(file, group, description["data_types"]), shape, unmapped(format))
    structure = description.get("structure") or "general"
    symmetry = _SYMMETRIES.get(re.sub("_(lower|upper)$", "", structure))
    if symmetry is None:
        raise file.error(None, f"{quoted(structure)} is no structure of Binsparse")
    if not is_dense(format) or symmetry != "general":
        return stored_contents(source, stored, symmetry, format)
    contents = array_contents(source, to_dense(stored, file.path))
    contents.header.format, contents.header.fill_value = format, stored.fill_value
    return contents


def write(target: Target, stored: Stored) -> None:
    own, stored = stored.format, without_map(stored)
    format, arrays = stored.format, {"values": stored.values}
    for level, (positions, coordinates) in enumerate(zip(stored.positions, stored.coordinates)):
        if positions is not None and level:
            arrays[f"pointers_to_{level}"] = positions
        if coordinates is not None:
            arrays[f"indices_{level}"] = coordinates
    description: Json = {"version": "0.1.0", "shape": stored.shape, "number_of_stored_values": len(stored.values)}
    custom = _custom(format)
    name = next((name for name, text in _NAMED_FORMATS.items() if _custom(Format(text)) == custom), None)
    description |= {"format": name} if name else {"format": "custom", "custom": custom}
    if stored.fill_value != 0:
        description["fill"], arrays["fill_value"] = True, np.array([stored.fill_value], stored.values.dtype)
    description["data_types"] = {}
    with open_hdf5(target.file, target.stream, "w") as root:
        for key, array in arrays.items():
            description["data_types"][key], root[key] = _encoded(array)
        widths = [None if dtype is None else dtype.name for dtype in (own.positions, own.coordinates)]
        text = json.dumps({"binsparse": description, "tcgen": [str(own), *widths]}, indent=2)
        root.attrs["binsparse"] = np.bytes_(text)  # of fixed length, as in the specification's examples


def _encoded(array: Array) -> tuple[str, Array]:
    if array.dtype.kind == "c":
        return f"complex[{array.real.dtype}]", array.view(array.real.dtype)
    return ("bint8", array.view(np.uint8)) if array.dtype.kind == "b" else (array.dtype.name, array)


def _custom(format: Format) -> Json:
    level: Json = {"level_desc": "element"}
    for is_full, run in reversed(runs_of(format)):
        level = {"level_desc": "dense" if is_full else "sparse", "rank": len(run), "level": level}
    modes = list(modes_of(format))
    return {"level": level} if modes == sorted(modes) else {"level": level, "transpose": modes}


def _format(file: File, description: Json, own: list[str | None] | None) -> Format:
    """`own` is tcgen's finer spelling, which counts only if it agrees with the rest."""
    name, custom = description.get("format"), description.get("custom", description.get("tensor"))  # Finch's key
    if name in _NAMED_FORMATS:
        format = Format(_NAMED_FORMATS[name])
    elif custom is None:
        raise file.error(None, f"the format {quoted(name)} is not one of {', '.join(_NAMED_FORMATS)} or custom")
    else:
        letters, level = "", custom["level"]
        while (kind := level.get("level_desc", level.get("level_kind"))) != "element":
            rank = level.get("rank")
            if kind not in ("dense", "sparse") or rank not in range(1, MAX_ORDER + 1):
                raise file.error(None, f"a level is {quoted(kind)} of rank {quoted(rank)}, not dense or sparse")
            letters += "d" * rank if kind == "dense" else "s" if rank == 1 else "u" + "c" * (rank - 2) + "q"
            level = level["level"]
        modes = custom.get("transpose") or range(len(letters))
        if sorted(modes) != list(range(len(letters))):
            raise file.error(None, f"transpose is {quoted(modes)}, which is no order of {len(letters)} modes")
        format = arranged(letters, modes)
    finer = Format(str(own[0]), *own[1:]) if own else format
    return finer if _custom(unmapped(finer)) == _custom(format) else format


def _stored(source: Source, description: Json, arrays: _Arrays, shape: tuple[int, ...], format: Format) -> Stored:
    positions: list[Array | None] = [None] * len(shape)
    coordinates: list[Array | None] = [None] * len(shape)
    file, count, indexed = source.file, 1, 0
    for is_full, run in runs_of(format):
        if is_full:
            count *= shape[modes_of(format)[run.start]]
            continue
        coordinates[run.start : run.stop] = keys = [arrays.indices(f"indices_{level}") for level in run]
        count = indexed = keys[0].size
        pointers = arrays.indices(f"pointers_to_{run.start}") if run.start else np.array([0, count])
        positions[run.start] = pointers
        if pointers.ravel()[-1:].tolist() != [count] or any(key.size != count for key in keys):
            raise file.error(f"array indices_{run.start}", f"its {count} indices do not match the level's other arrays")
    if (promised := description.get("number_of_stored_values", count)) != count:
        raise file.error(None, f"the description promises {quoted(promised)} values, but the indices call for {count}")
    values = cast(source, arrays.values("values", count, indexed + _MOST_UNBACKED))
    fill = arrays.values("fill_value", 1, 1)[0] if description.get("fill") else 0
    return from_arrays(
        shape, format, positions, coordinates, values, fill_value_of(fill, values.dtype, file.path), file.path
    )
