import os
import subprocess
import sys

import pytest

# Tests run side by side, so each keeps to one core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in the test's folder."""

    def run(*arguments, ok=True, **more):
        command = [sys.executable, "-m", "forestock", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **more)
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode == 0) == ok, done.stderr
        assert not ok or not done.stderr
        return done.stdout if ok else done.stderr

    return run
