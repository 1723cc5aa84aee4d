"""CUTLASS's kernels, compiled by nvcc, give right answers on the simulator and raise no fault."""

import ctypes
import hashlib
import importlib.metadata
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import driver
import numpy as np

HERE = Path(__file__).parent


class Launch(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("cluster", ctypes.c_uint32 * 3),
        ("shared", ctypes.c_uint32),
        ("parameter", ctypes.c_ubyte * 4096),
    )


def build(name, architecture):
    """The kernel's PTX, and a library that plans its launch. nvcc is slow, so both are kept."""
    cutlass = importlib.metadata.distribution("nvidia-cutlass")
    nvcc, source = Path(shutil.which("nvcc")), HERE / f"{name}.cu"
    inputs = (
        subprocess.check_output([nvcc, "--version"]),
        cutlass.version.encode(),
        source.read_bytes(),
        (HERE / "cutlass_launch.h").read_bytes(),
    )
    cache = Path(os.environ["NCD_CUTLASS_CACHE"]) / hashlib.sha256(b"".join(inputs)).hexdigest()
    ptx, library = cache / f"{name}.ptx", cache / f"{name}.so"
    if not library.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as work:
            command = [nvcc, source, "-o", library.name, "-shared", "--keep", "-Xcompiler=-fPIC"]
            command += ["-std=c++17", "--expt-relaxed-constexpr", "-DNDEBUG"]
            command += [f"-gencode=arch={architecture},code={architecture}"]
            for folder in ("include", "tools/util/include"):
                command += ["-I", cutlass.locate_file(f"cutlass_library/source/{folder}")]
            command += ["-L", nvcc.parent.parent / "lib"]
            subprocess.run(command, cwd=work, check=True)
            for product in (ptx, library):
                Path(work, product.name).rename(product)
    return ptx.read_text(), ctypes.CDLL(library)


def run(ptx, plan):
    kernel = re.search(r"\.entry (\w+)", ptx)[1]
    parameters = [bytes(plan.parameter)]
    driver.launch(ptx, kernel, parameters, plan.grid, plan.block[0], plan.shared, plan.cluster)


class Gemm(unittest.TestCase):
    def check(self, name, architecture, expected, m, n, k):
        ptx, host = build(name, architecture)
        for instruction in expected:
            self.assertIn(instruction, ptx)
        random = np.random.default_rng(0)
        x, y = (random.integers(-2, 3, shape).astype(np.float16) for shape in ((m, k), (k, n)))
        with driver.Context():
            a, b = driver.Buffer(x), driver.Buffer(y)
            d = driver.Buffer(np.zeros((m, n), np.float16), upload=False)
            plan = Launch()
            host.plan(ctypes.byref(plan), a.address, b.address, d.address, m, n, k)
            run(ptx, plan)
            np.testing.assert_array_equal(d.read(), x.astype(np.float32) @ y.astype(np.float32))

    def test_ampere(self):
        self.check("cutlass_sm80", "compute_80", ("mma.sync", "cp.async.cg"), 200, 328, 264)

    def test_hopper(self):
        expected = ("wgmma", "multicast::cluster", "setmaxnreg", "mapa", "stmatrix")
        self.check("cutlass_sm90", "compute_90a", expected, 456, 712, 328)


class Convolution(unittest.TestCase):
    def check(self, padding, stride, dilation):
        ptx, host = build("cutlass_im2col", "compute_90a")
        self.assertRegex(ptx, r"im2col\S*multicast")
        random = np.random.default_rng(0)
        shapes = (3, 9, 14, 72), (128, 3, 2, 72)
        x, w = (random.integers(-2, 3, shape).astype(np.float16) for shape in shapes)
        padded = np.pad(x.astype(np.float32), [(0, 0), *zip(padding, padding, strict=True), (0, 0)])
        reach = (np.array(w.shape[1:3]) - 1) * dilation + 1
        windows = np.lib.stride_tricks.sliding_window_view(padded, reach, (1, 2))
        windows = windows[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]
        wanted = np.einsum("bijcrs,frsc->bijf", windows, w.astype(np.float32))
        with driver.Context():
            a, b = driver.Buffer(x), driver.Buffer(w)
            y = driver.Buffer(np.zeros(wanted.shape, np.float16), upload=False)
            plan = Launch()
            lists = ((ctypes.c_int * 4)(*each) for each in (*shapes, padding, stride, dilation))
            host.plan(ctypes.byref(plan), a.address, b.address, y.address, *lists)
            run(ptx, plan)
            np.testing.assert_array_equal(y.read(), wanted)

    def test_padded(self):
        self.check((1, 2), (1, 1), (1, 1))

    def test_strided_and_dilated(self):
        self.check((2, 0), (2, 3), (2, 1))
