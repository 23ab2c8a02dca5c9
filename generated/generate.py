"""Rewrites the kernels in this folder. Each is what `tcgen generate` writes for the arguments beside its name."""

import re
import shlex
from pathlib import Path

from tcgen.cli import main

KERNELS = {
    "spmv": '"y(i) = A(i,j) * x(j)" -f A:csr',
    "block_spmv": '"y(i) = A(i,j) * x(j)" -f A:bsr3x3',
    "spmm": '"Y(i,k) = A(i,j) * X(j,k)" -f A:csr',
    "spgemm": '"C(i,j) = A(i,k) * B(k,j)" -f A:csr -f B:csr -f C:csr',
    "sum": '"D(i,j) = A(i,j) + B(i,j) + C(i,j)" -f A:csr -f B:csr -f C:csr -f D:csr',
    "transpose": '"B(j,i) = A(i,j)" -f A:csr -f B:csr',
    "sddmm": '"C(i,j) = A(i,j) * U(i,k) * V(j,k)" -f A:csr -f C:csr',
    "ttv": '"Y(i,j) = B(i,j,k) * x(k)" -f B:csf -f Y:dcsr',
    "mttkrp": '"Y(i,r) = B(i,j,k) * U(j,r) * V(k,r)" -f B:csf',
    "triangles": '"count = L(i,j) * L(i,k) * L(j,k)" -f L:csr -t L:bool',
    "min_plus": '"e(i) = min(j, A(i,j) + d(j))" -f A:csr --fill A:inf',
    "solve": '"for i: x(i) = (b(i) - (j < i) * L(i,j) * x(j)) / L(i,i)" -f L:csr',
    "sign": '"B(i,j) = sign(A(i,j))" -f A:csr',
    "cross_entropy": '"loss = -(P(i,j) * log(Q(i,j)))" -f P:csr',
}


def generate(name: str, folder: Path, *options: str) -> None:
    arguments = [*shlex.split(KERNELS[name]), "--name", name, "--dir", str(folder), "--force", *options]
    main(["generate", *arguments], standalone_mode=False)
    for path in (folder / f"{name}.h", folder / f"{name}.c"):  # a checksum would conflict in every merge
        path.write_text(re.sub(r", checksum \w+", "", path.read_text(), count=1))


if __name__ == "__main__":
    for kernel in KERNELS:
        generate(kernel, Path(__file__).parent)
