import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))


def case(path):
    needs_extras = path.name.startswith(("triton", "tinygrad"))
    return pytest.param(path, id=path.stem, marks=[pytest.mark.extras] * needs_extras)


@pytest.mark.parametrize("path", list(map(case, EXAMPLES)))
def test_an_example_gives_numpys_answer(path, tmp_path):
    done = subprocess.run([sys.executable, path], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.endswith("NumPy gives the same.\n"), done.stderr
