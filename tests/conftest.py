"""Gives the run a kernel cache of its own, and makes kernels cheap to build."""

import os
import subprocess
import sys
import tempfile

import pytest
from hypothesis import HealthCheck, settings

BUILD_VARIABLES = ("CFLAGS", "ARCH", "OPENMP", "BENCH", "KERNELS", "MATRIX", "TCGEN_DEMO_MATRIX", "VENV")

settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("repeatable")


def pytest_configure(config):
    for name in (*BUILD_VARIABLES, "MAKEFLAGS", "GNUMAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "MAKEFILES"):
        os.environ.pop(name, None)  # the tests run make, which would take these from the make that runs them
    if not hasattr(config, "workerinput"):  # xdist's workers inherit the environment, and so share the cache
        cache = tempfile.TemporaryDirectory(prefix="tcgen-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["TCGEN_CACHE_DIR"] = cache.name
        os.environ.setdefault("TCGEN_CFLAGS", "-O0")
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # or idle threads would spin on the other workers' cores


@pytest.fixture
def real_flags(monkeypatch):
    """Kernels that the test compiles are optimised as users' are."""
    monkeypatch.delenv("TCGEN_CFLAGS", raising=False)


@pytest.fixture
def python(tmp_path):
    """Runs a script in an interpreter of its own, with more environment variables, and gives what it printed."""

    def run(script, **variables):
        command = [sys.executable, "-c", f"import numpy as np, tcgen\n{script}"]
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
