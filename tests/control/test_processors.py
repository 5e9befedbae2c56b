"""The kernels are right at every vector width, and use no instruction of one processor alone."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding

import biconjugate

AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt"
CASES = [
    "test_shapes[odd-qrc]",
    "test_shapes[odd-qc-ll]",
    "test_shapes[32x32-qrc]",
    "test_convolutions[overlapping-normalised-qc-ll]",
    "test_dead_units[hidden0-32-0.8-qrc]",
]
SCRIPT = """
import sys, pytest
from biconjugate.networks.arrays import LANES
assert LANES == int(sys.argv[1]), LANES
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[2:]]))
"""


def has_avx2():
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    features = binding.get_host_cpu_features()
    return all(features.get(name[1:]) for name in AVX2.split(","))


@pytest.mark.parametrize(
    ("name", "features", "lanes"),
    [("haswell", AVX2, 8), ("generic", "", 4)],
    ids=["avx2", "generic"],
)
def test_updates_equal_the_reference_on_narrower_vectors(name, features, lanes):
    if features and not has_avx2():
        pytest.skip("This processor cannot run AVX2.")
    updates = Path(__file__).with_name("test_updates.py")
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, str(lanes), *(f"{updates}::{case}" for case in CASES)],
        env=os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_source_has_no_x86_intrinsic_or_inline_assembly():
    specific = re.compile(r"x86\.|InlineAsm|\.asm\(|_mm\d*_|mxcsr|(load|store)_reg\(")
    sources = list(Path(biconjugate.__file__).parent.rglob("*.py"))
    assert sources
    assert not [path for path in sources if specific.search(path.read_text(encoding="utf-8"))]
