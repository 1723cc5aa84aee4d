"""Programs at any size and type, for the tests that compile kernels with ncd."""

import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np


@dataclass
class Program:
    text: str
    shapes: list
    # What the inputs are multiples of.
    unit: float = 1 / 8

    def compile(self, folder, target, *flags):
        source, bundle = Path(folder, "program.mlir"), Path(folder, "program.ncd")
        source.write_text(self.text)
        command = ["ncd", "compile", source, "--target", target, "-o", bundle, *flags]
        subprocess.run(command, check=True)
        return bundle

    def save_inputs(self, folder):
        """Returns ncd-run's flags for them."""
        random, flags = np.random.default_rng(0), []
        for number, shape in enumerate(self.shapes):
            path = Path(folder, f"in{number}.npy")
            np.save(path, random.integers(-8, 8, shape).astype(np.float32) * self.unit)
            flags += ["--input", path]
        return flags


def array(axes, sizes, element):
    return f"!diagram.array<[{', '.join(f'{axis}: {sizes[axis]}' for axis in axes)}], {element}>"


def program(sizes, element, arguments, types, body):
    """`arguments` has the axes of each; `types` the axes and element of each alias in `body`."""
    types = {name: (axes, element) for name, axes in arguments.items()} | types
    aliases = [f"!{name} = {array(axes, sizes, of)}" for name, (axes, of) in types.items()]
    signature = ", ".join(f"%{name}: !{name}" for name in arguments)
    text = "\n".join([*aliases, f"func.func @main({signature}) -> !out {{", body, "}"])
    return Program(text, [[sizes[axis] for axis in axes] for axes in arguments.values()])


def narrow(value, element):
    return f"""
      %out = diagram.map (%x = %{value}) : !{value} -> !out {{
        %narrow = arith.truncf %x : f32 to {element}
        diagram.yield %narrow : {element}
      }}
      return %out : !out"""


def matmul(m, n, k, element="f16", left="mk", right="kn", result="mn"):
    body = "%sum = diagram.contract %a, %b over [k] : !a, !b -> !sum" + narrow("sum", "f16")
    types = {"sum": ("mn", "f32"), "out": (result, "f16")}
    return program({"m": m, "n": n, "k": k}, element, {"a": left, "b": right}, types, body)


def convolution(channels):
    """Of 128 filters with three images of 16 by 12 pixels."""
    sizes = {"b": 3, "y": 16, "z": 12, "i": 16, "j": 12, "r": 3, "s": 3, "c": channels, "f": 128}
    body = """
      %windows = diagram.view %a [y = i + r - 1, z = j + s - 1] : !a -> !windows
      %sum = diagram.contract %windows, %w over [r, s, c] : !windows, !w -> !sum"""
    types = {"windows": ("birjsc", "f16"), "sum": ("bijf", "f32"), "out": ("bijf", "f16")}
    return program(sizes, "f16", {"a": "byzc", "w": "frsc"}, types, body + narrow("sum", "f16"))


def chained_matmul(m, n, k):
    """Blocks share k, walk along m, and add their parts. Sums of thirds show their order."""
    sizes = {"m": m, "n": n, "k": k}
    left, right, part = (
        array(axes, sizes, element)
        for axes, element in [
            ("mk", "f16, shared"),
            ("kn", "f16, shared"),
            ("mn", "f32, registers"),
        ]
    )
    body = f"""
      %sum = diagram.kernel "chained" [warps = 8, stages = 2] -> (%out: !out) {{
        diagram.group [k: {k} by 64] {{
          %right = diagram.transfer %b : !b -> {right}
          diagram.stream [m: {m} by 128] {{
            %left = diagram.transfer %a : !a -> {left}
            %part = diagram.contract %left, %right over [k] : {left}, {right} -> {part}
            diagram.transfer_back add %part into %out : {part}, !out
            diagram.yield
          }}
        }}
      }}
      return %sum : !out"""
    made = program(sizes, "f16", {"a": "mk", "b": "kn"}, {"out": ("mn", "f32")}, body)
    return replace(made, unit=1 / 3)


def integer_matmul(m, n, k):
    body = "%out = diagram.contract %a, %b over [k] : !a, !b -> !out return %out : !out"
    sizes = {"m": m, "n": n, "k": k}
    made = program(sizes, "i8", {"a": "mk", "b": "nk"}, {"out": ("mn", "i32")}, body)
    return replace(made, unit=1)


SOFTMAX = """
  %top = diagram.reduce max %s over [x] : !s -> !rows
  %p = diagram.map (%score = %s, %most = %top) : !s, !rows -> !s {
    %shifted = arith.subf %score, %most : f32
    %exp = math.exp %shifted : f32
    diagram.yield %exp : f32
  }
  %z = diagram.reduce add %p over [x] : !s -> !rows
  %ratio = diagram.map (%exp = %p, %all = %z) : !s, !rows -> !s {
    %share = arith.divf %exp, %all : f32
    diagram.yield %share : f32
  }"""


def softmax(rows, columns):
    types = {"rows": ("q", "f32"), "out": ("qx", "f32")}
    body = SOFTMAX + "return %ratio : !out"
    return program({"q": rows, "x": columns}, "f32", {"s": "qx"}, types, body)


def attention(heads, queries, keys, width, element="f16"):
    body = f"""
      %s = diagram.contract %q, %k over [d] : !q, !k -> !s
      {SOFTMAX}
      %w = diagram.map (%wide = %ratio) : !s -> !w {{
        %weight = arith.truncf %wide : f32 to {element}
        diagram.yield %weight : {element}
      }}
      %sum = diagram.contract %w, %v over [x] : !w, !v -> !sum
      {narrow("sum", "f16")}"""
    sizes = {"h": heads, "q": queries, "x": keys, "d": width, "e": width}
    types = {"s": ("hqx", "f32"), "rows": ("hq", "f32"), "w": ("hqx", element)}
    types |= {"sum": ("hqe", "f32"), "out": ("hqe", "f16")}
    return program(sizes, element, {"q": "hqd", "k": "hxd", "v": "hxe"}, types, body)
