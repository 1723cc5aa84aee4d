"""Breaks each wait, barrier, fence and swizzle of ncd's kernels in turn.

A broken synchronisation must be a fault, and a broken swizzle a fault or a wrong result. A mutant
that passes needs a reason in HARMLESS. That is no licence to delete its instruction from the
compiler: other sizes may need it.
"""

import copy
import json
import re
import subprocess
import tempfile
import unittest
from dataclasses import dataclass

from diagrams import attention, matmul, softmax

SYNCHRONISES = re.compile(
    r"\s*(@!?%\w+\s+)?(bar|barrier|fence|mbarrier|wgmma\.(fence|commit|wait)|setmaxnreg\.dec"
    r"|cp\.async(\.bulk)?\.(commit|wait))[._\s]"
)

# Patterns for "the last synchronisation | the change and its line | the next", and what in the
# PTX manual makes that harmless.
HARMLESS = {
    r"\| remove cp\.async\.commit_group.*\| cp\.async\.commit": "cp.async.commit_group batches "
    "all uncommitted copies, so these join the next group, which is also waited for before use",
    r"commit_group; \| (remove|raise) cp\.async\.wait_group [1-9]": "cp.async.wait_group covers "
    "all older groups, so the loop's first wait does this one's work before anything is read",
    r"mbarrier\.init.*\| remove fence\.proxy": "cp.async.bulk reaches its mbarrier through the "
    "generic proxy, so the barrier that follows is enough; Triton has no fence here either",
    r"remove fence\.mbarrier_init.*\| barrier\.cluster\.arrive;": "barrier.cluster.arrive releases "
    "by default; only a relaxed one needs this fence",
    r"(expect_tx|try_wait).*\| skip mbarrier.*\| mbarrier\.try_wait": "the producer drains its "
    "ring: consumers release slots in order, and an arrival releases all that precedes it, so the "
    "wait for the last slot covers the earlier ones",
    r"remove barrier\.cluster\.wait": "a block lasts as long as its last warp, and the warps of "
    "the other role still wait",
    r"\| remove wgmma\.fence": "after the first, a wgmma.fence is needed only if the registers "
    "have had an ordinary access since the last one",
    r"\| remove bar\.sync.*\| (st\.shared|stmatrix)": "the barrier lets the result be staged in "
    "dead buffers; here no other warpgroup has read those bytes since the barrier before",
    r"\| remove bar\.sync \S+, \d+; \| ret": "this only takes up the last bar.arrive, and no "
    "access follows it",
    r"fence\.proxy.*\| remove bar\.warp\.sync": "these rows were written by stmatrix.sync, one "
    "access of the whole warp, in which the lane that copies them took part before its own fence",
    r"wait_group\.read 0; \| remove bar\.warp\.sync.*\| (stmatrix|bar\.sync|ret)": "what follows "
    "is the end, or itself waits for the lane that waited for the copy",
}


@dataclass
class Mutant:
    """The bundle with one line of PTX replaced, or else with other launches."""

    what: str
    bundle: dict


def changes(line):
    """What to call each change to a line that synchronises, and the new line."""
    if wait := re.search(r"try_wait\S*\s+([%\w]+),", line):
        yield "skip", f"mov.pred {wait[1]}, 1;"
        return
    yield "remove", ""
    if count := re.search(r"(wait_group\S*|mbarrier\.init.*,|expect_tx.*,)\s+(\d+);", line):
        step = 16 if "expect_tx" in line else 1
        yield "raise", line.replace(f"{count[2]};", f"{int(count[2]) + step};")
        if "mbarrier" in line:
            yield "lower", line.replace(f"{count[2]};", f"{int(count[2]) - step};")


def registers(text):
    return re.findall(r"%r\d+", text)


def find_addresses(lines):
    """The registers that shared addresses are computed from."""
    found = set()
    for line in lines:
        if re.search(r"(ld|st)(matrix|\.shared)|cp\.async\.c", line):
            found.update(registers(line.partition("[")[2].partition("]")[0]))
    for line in reversed(lines * 2):
        used = registers(line)
        if re.match(r"\s*(add|and|mad|mov|or|shl|xor)\.", line) and used and used[0] in found:
            found.update(used)
    return found


def nearest(lines):
    """The first of the lines that synchronises, multiplies, stores to shared memory or returns."""
    wanted = re.compile(r"mma_async|st\.shared|stmatrix|ret;")
    return next((line for line in lines if SYNCHRONISES.match(line) or wanted.search(line)), "")


def describe(lines, number, what):
    before, after = nearest(reversed(lines[:number])), nearest(lines[number + 1 :])
    return " ".join(f"{before} | {what} {lines[number]} | {after}".split())


def swizzled_maps(bundle):
    parameters = (each for launch in bundle["launches"] for each in launch["parameters"])
    return [each for each in parameters if each.get("swizzle_bytes")]


def mutants(bundle):
    lines = bundle["ptx"].splitlines()
    addresses = find_addresses(lines)

    def edit(what, number, new):
        ptx = "\n".join([*lines[:number], new, *lines[number + 1 :]])
        return Mutant(describe(lines, number, what), bundle | {"ptx": ptx})

    for number, line in enumerate(lines):
        if SYNCHRONISES.match(line):
            yield from (edit(what, number, new) for what, new in changes(line))
        elif "xor.b32" in line and registers(line)[0] in addresses:
            yield edit("unswizzle", number, line.replace("xor.b32", "or.b32"))
        elif "mma_async" in line and "mma_async" not in nearest(reversed(lines[:number])):
            for descriptor in re.findall(r"%rd\d+", line):
                plain = f"{{ .reg .b64 plain; and.b64 plain, {descriptor}, {2**62 - 1};"
                new = f"{plain} {line.replace(descriptor + ',', 'plain,')} }}"
                yield edit("unswizzle", number, new)
    for map_number in range(len(swizzled_maps(bundle))):
        changed = copy.deepcopy(bundle)
        swizzled_maps(changed)[map_number]["swizzle_bytes"] = 0
        yield Mutant(f"unswizzle tensor map {map_number}", changed)


class Mutants(unittest.TestCase):
    def run_bundle(self, bundle, seed=0):
        """The result's bytes, or else None and the fault."""
        command = ["ncd-run", "-", "--device=sim", f"--seed={seed}", *self.inputs, "--output=-"]
        done = subprocess.run(command, input=json.dumps(bundle).encode(), capture_output=True)
        if done.returncode:
            self.assertEqual(done.returncode, 1)
            return None, done.stderr.decode()
        return done.stdout, ""

    def check(self, program, target, *flags):
        with tempfile.TemporaryDirectory() as folder:
            bundle = json.loads(program.compile(folder, target, *flags).read_text())
            self.inputs = program.save_inputs(folder)
            right, fault = self.run_bundle(bundle)
            self.assertEqual(fault, "")
            self.assertEqual(self.run_bundle(bundle, seed=1)[0], right)
            caught = [self.is_caught(mutant, right) for mutant in mutants(bundle)]
        print(f"{self.id()}: {sum(caught)} of {len(caught)} mutants caught")
        self.assertGreater(sum(caught), 0.7 * len(caught))

    def is_caught(self, mutant, right):
        result, fault = self.run_bundle(mutant.bundle)
        with self.subTest(mutant.what):
            if fault:
                self.assertRegex(fault, r"in kernel \w+, PTX line \d+, block .*, thread ")
            elif "unswizzle" in mutant.what:
                self.assertTrue(result != right, "a swizzle makes no difference")
            else:
                self.assertTrue(result == right, "the result is wrong, and there is no fault")
                explained = any(re.search(pattern, mutant.what) for pattern in HARMLESS)
                self.assertTrue(explained, "the mutant passes, and HARMLESS does not say why")
        return result != right

    def test_ampere_attention(self):
        self.check(attention(1, 64, 200, 32), "sm_80", "--pin=q=64,x=32,warps=4,stages=2,splits=1")

    def test_ampere_matmul(self):
        self.check(matmul(64, 64, 200), "sm_80", "--pin=m=64,n=64,k=32,warps=4,stages=3,splits=1")

    def test_hopper_attention(self):
        pins = "--pin=q=128,x=32,warps=8,stages=2,splits=1"
        self.check(attention(1, 384, 200, 32), "sm_90a", "--sms=1", pins)

    def test_hopper_matmul_in_clusters(self):
        pins = "--pin=m=128,n=64,k=32,warps=8,stages=3,splits=1,cluster=2"
        self.check(matmul(384, 128, 200), "sm_90a", "--sms=2", pins)

    def test_hopper_matmul_without_tensor_maps(self):
        self.check(matmul(64, 66, 202), "sm_90a", "--pin=m=64,n=64,k=32,warps=4,stages=3,splits=1")

    def test_reduction_across_warps(self):
        self.check(softmax(2, 4096), "sm_80", "--pin=q=1,warps=4")
