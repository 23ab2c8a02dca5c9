"""Every code block in the README and in docs/ runs, each page from top to bottom in an empty folder."""

import contextlib
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
README = CHECKOUT / "README.md"
PAGES = [README, *sorted(CHECKOUT.glob("docs/*.md"))]
BIN = Path(sys.executable).parent


def run_shell(code, **variables):
    environment = os.environ | {"PATH": os.pathsep.join([str(BIN), os.environ["PATH"]])} | variables
    done = subprocess.run(["bash", "-ec", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, code + done.stdout + done.stderr


def run_make_targets(code, folder):
    """In the checkout, with this interpreter in place of a new environment. `make test` runs only a few tests."""
    for stamp in ("has-core", "has-test"):
        (folder / stamp).touch()
    run_shell(
        f'cd "$CHECKOUT"\n{code}',
        CHECKOUT=str(CHECKOUT),
        VENV=str(folder),
        MAKEFLAGS=f"BIN={BIN}",
        PYTEST_ADDOPTS="tests/test_lattices.py -p no:cacheprovider",
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    """A block of C becomes main.c, for the next command to build. A block of text is what Python last printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in re.finditer(r"^ *```(.*?)\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL):
        language, code = block.groups()
        if language == "python":
            lines_before = "\n" * text.count("\n", 0, block.start(2))  # so that a traceback shows the page's lines
            with contextlib.redirect_stdout(printed := io.StringIO()):
                exec(compile(lines_before + code, page, "exec"), namespace)
        elif language == "text":
            assert code == printed.getvalue()
        elif language == "c":
            Path("main.c").write_text(code, encoding="utf-8")
        elif page == README and code.startswith("make"):
            run_make_targets(code, tmp_path)
        else:
            assert language == "sh"
            run_shell(code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
