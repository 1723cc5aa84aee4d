"""Each kind of instruction that ncd emits is proven by Triton or CUTLASS, or documented as not."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from diagrams import attention, chained_matmul, convolution, integer_matmul, matmul, softmax

HERE = Path(__file__).parent
MANUAL = HERE.parents[2] / "docs" / "simulator.md"
FP8 = ("f8E4M3FN", "f8E5M2")


def samples():
    """Programs, each with its flags."""
    for element in ("f16", "bf16"):
        for width in (16, 32, 128):
            yield attention(1, 192, 300, width, element), ()
            tile = f"--pin=m=64,n={width},k={width}"
            yield matmul(128, 2 * width, 256, element, left="km"), (tile,)
        yield matmul(200, 136, 264, element, right="nk"), ("--sms=2",)
    for element in FP8:
        for depth in (32, 64, 512):
            yield matmul(128, 128, depth, element, right="nk"), ("--sms=1",)
    yield matmul(128, 128, 128, FP8[0]), ()
    yield matmul(70, 66, 130), ()
    yield matmul(70, 68, 132), ()
    yield matmul(67, 65, 131), ()
    yield matmul(64, 64, 64, "f32"), ()
    yield attention(2, 1, 4000, 64), ()
    yield softmax(5, 20000), ()
    yield matmul(128, 128, 128, result="nm"), ()
    yield matmul(128, 8, 128), ()
    yield chained_matmul(256, 64, 128), ()
    for depth in (16, 32, 64):
        yield convolution(128), (f"--pin=c={depth},f=128,warps=8,splits=1", "--sms=2")
    yield convolution(24), ("--pin=f=128,warps=8,splits=1", "--sms=2")


def narrow_samples():
    """Programs whose instructions differ on each target."""
    yield attention(1, 192, 300, 64), ()
    for element in FP8:
        yield matmul(128, 128, 128, element, right="nk"), ("--sms=1",)
    for depth in (32, 64, 256):
        yield integer_matmul(128, 128, depth), ("--sms=1",)


def collect(folder, program, target, flags):
    bundle = program.compile(folder, target, *flags)
    command = ["ncd-run", bundle, "--device=cuda", *program.save_inputs(folder), "--output=out.npy"]
    capability = target.removeprefix("sm_").removesuffix("a")
    environment = os.environ | {"NCD_SIM_KINDS": "kinds.txt", "NCD_SIM_CAPABILITY": capability}
    subprocess.run(command, cwd=folder, env=environment, check=True)


class Kinds(unittest.TestCase):
    def test_all_are_accounted_for(self):
        with tempfile.TemporaryDirectory() as folder:
            for program, flags in samples():
                for target in ("sm_80", "sm_90a"):
                    collect(folder, program, target, flags)
            for program, flags in narrow_samples():
                for target in ("sm_80", "sm_89", "sm_90a", "sm_120"):
                    collect(folder, program, target, flags)
            turns = ("--sms=1", "--pin=q=128,x=64,warps=8,stages=2,splits=1")
            collect(folder, attention(1, 256, 256, 64), "sm_90a", turns)
            clusters = ("--sms=2", "--pin=cluster=2,m=128,n=128")
            collect(folder, matmul(512, 512, 256), "sm_90a", clusters)
            emitted = set(Path(folder, "kinds.txt").read_text().splitlines())

        proven = set((HERE / "proven-kinds.txt").read_text().splitlines())
        section = MANUAL.read_text().split("### Unproven instructions")[1].split("\n#")[0]
        documented = set(re.findall(r"^\| `([^`]+)`", section, re.MULTILINE))
        self.assertEqual(emitted - proven - documented, set())
        self.assertEqual(documented & proven, set())
        # The samples must go on reaching the tuned paths.
        tuned = {"ldmatrix.trans", "cp.async.cg", "setmaxnreg", "cp.async.bulk.tensor multicast"}
        tuned |= {"cp.async.bulk.tensor.im2col swizzle-128 load", "cp.async.mbarrier.arrive"}
        self.assertLessEqual(tuned, emitted)
