"""Each way of installing gives a package that compiles kernels from outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
PROBE = """
A = tcgen.Tensor.from_numpy(np.eye(3) * 2, "csr")
print(tcgen.__file__, tcgen.templates.__file__, tcgen.einsum("ik,kj", A, A).values.sum(), sep="\\n")
"""


def run(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def project(tmp_path):
    """A copy, so that building leaves nothing in the checkout."""
    copy = tmp_path / "project"
    for folder in ("tcgen", "templates"):
        shutil.copytree(CHECKOUT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "setup.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / file, copy)
    return copy


def installable(kind, project):
    if kind == "git":
        for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Start"]):
            run("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *arguments, folder=project)
        return f"git+{project.as_uri()}"
    run(sys.executable, "-m", "build", "--no-isolation", f"--{kind}", folder=project)
    (built,) = (project / "dist").iterdir()
    return built


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_an_installed_package_compiles_a_kernel(kind, project, python, tmp_path):
    site, source = tmp_path / "site", installable(kind, project)
    offline = ["--no-build-isolation", "--no-deps", "--no-index", "--no-compile", "--no-cache-dir"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, source, folder=tmp_path)
    package, templates, total = python(f"import tcgen.templates{PROBE}", PYTHONPATH=site).splitlines()
    assert Path(package).is_relative_to(site) and Path(templates).is_relative_to(site)
    assert total == "12.0"
    shipped = {path.relative_to(site / "tcgen") for path in (site / "tcgen/templates").rglob("*.j2")}
    assert shipped == {path.relative_to(project) for path in (project / "templates").rglob("*.j2")}
    assert (site / "bin/tcgen").exists()
