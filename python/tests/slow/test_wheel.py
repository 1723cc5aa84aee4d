"""Installs the package in new environments, and uses it away from the checkout.

The git URL is a full build, and so is the first wheel. `SKBUILD_` variables configure them, and
NCD_WHEEL names a wheel that is already built.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=folder)
    return next(folder.glob("ncd-*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_install(source, tmp_path):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        package = os.environ.get("NCD_WHEEL") or build_wheel(tmp_path)
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    tools = tmp_path / "env/bin"
    run(tools / "pip", "install", "--no-compile", package, cwd=tmp_path)

    (installed,) = tmp_path.glob("env/lib/*/site-packages/ncd")
    for binary in [*installed.glob("_core*.so"), *installed.glob("bin/*")]:
        assert not re.search("LLVM|MLIR|z3", run("ldd", binary, cwd=tmp_path))

    example = re.search("```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    example += "attention.compile(q, k, v).save('a.ncd')\n"
    example += "open('a.mlir', 'w').write(str(attention.trace(q, k, v)))\n"
    example += "np.save('q.npy', q)\nimport os\nprint(os.environ['NCD_LIBDEVICE'])\n"
    output = run(tools / "python", "-c", example, cwd=tmp_path)
    assert output.startswith("(2, 100, 64)\n")
    assert str(installed.parent / "nvidia") in output

    assert "matches the unfused program" in run(tools / "ncd", "run", "a.mlir", cwd=tmp_path)
    run(tools / "ncd-run", "a.ncd", *["--input", "q.npy"] * 3, "--output", "o.npy", cwd=tmp_path)
    assert (tmp_path / "o.npy").stat().st_size > 2 * 100 * 64 * 4
    run(tools / "ncd-opt", "a.mlir", "--ncd-to-nvvm=target=sm_80", "-o", "b.mlir", cwd=tmp_path)
    assert ".entry" in run(tools / "ncd-translate", "--mlir-to-ptx", "b.mlir", cwd=tmp_path)
