"""Runs causal attention on scores that a late reference point must not spoil.

drifting.py BUNDLE FOLDER
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

bundle, folder = sys.argv[1], Path(sys.argv[2])
folder.mkdir(exist_ok=True)
LENGTH = 700
position = np.arange(LENGTH)
# What each pattern adds to a key's score.
patterns = {
    "level": 0 * position,
    "creeping": position / 40,
    "climbing": position / 2,
    "falling": -position / 2,
    "stairs": position // 200 * 6,
    "just under the limit": (position == 333) * 5,
    "past f16": (position == 333) * 14,
    "past f32": (position == 333) * 400,
    "far below zero": (position > 300) * 30 - 3000,
    "not a number": np.where(position == 600, np.nan, 0),
}
random = np.random.default_rng(0)
for name, extra in patterns.items():
    q, k, v = random.standard_normal((3, 2, LENGTH, 64)).astype(np.float16)
    q[..., 0], k[..., 0] = 8, extra
    flags = ["--device", "sim", "--output", folder / "o.npy"]
    for index, array in enumerate((q, k, v)):
        np.save(folder / f"{index}.npy", array)
        flags += ["--input", folder / f"{index}.npy"]
    subprocess.run(["ncd-run", bundle, *flags], check=True)

    scores = q.astype(float) @ k.astype(float).swapaxes(1, 2) / 8
    scores = np.where(position <= position[:, None], scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    exact = weights @ v.astype(float) / weights.sum(-1, keepdims=True)
    np.testing.assert_allclose(np.load(folder / "o.npy"), exact, 0, 4e-3, err_msg=name)
