"""instructions.py PROGRAM...: the model's instructions must be within 30% of the main loop's."""

import json
import sys
from pathlib import Path

from main_loop import assemble, call

for program in sys.argv[1:]:
    plan = json.loads(call("ncd", "explain", program, "--gpu=h100", "--json"))
    (kernel,) = plan["kernels"]
    # An SM issues for four warps in a clock.
    issued = 4 * kernel["predicted"]["clocks"]["issue"]
    predicted = 1e6 * issued / kernel["predicted"]["tensor_flops"]
    counted = assemble(Path("ncd"), Path(program).read_text(), "sm_90a").loop.overhead
    print(f"{program}: predicted {predicted:.0f}, counted {counted:.0f}")
    assert abs(predicted - counted) <= 0.3 * counted
