"""What installing and importing foveal bring with them."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import foveal


def test_no_package_with_a_twin_is_required_and_nothing_runs_pip():
    """Each flavour of OpenCV and ONNX Runtime overwrites the others, so the choice is the user's."""
    required = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]["dependencies"]
    assert not [name for name in required if name.startswith(("opencv", "onnxruntime"))]
    for source in Path(foveal.__file__).parent.rglob("*.py"):
        assert not re.search(r"""(import|from) pip\b|["']pip["']|os\.system""", source.read_text()), source


def test_importing_foveal_is_silent_and_light():
    code = "import sys, foveal; print({'numpy', 'torch', 'socket', 'PIL'} & set(sys.modules))"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("set()\n", "")
