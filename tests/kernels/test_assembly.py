"""The tiles' inner loops, cross-compiled. The speed of every estimator rests on their shape."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

# For each target: the registers in a tile, and the instruction that each loop needs for each.
WANTED = {
    "avx2": (8, ["vpmaddwd", "vpabsw", "vfmadd", "vfmadd"]),
    "avx512": (16, ["vpmaddwd", "vpabsw", "vfmadd", "vfmadd"]),
    "neon": (16, ["smlal2", "sabd", "fmla", "fmla"]),
}
SPILL = re.compile(r"mm\d.*\(%r[sb]p\)|\(%r[sb]p\).*mm\d|\b[qv]\d.*\[sp")
SCALAR_PRODUCT = re.compile(r"imul|v(mul|fmadd\d+)sd|(f?mul|f?madd|smull) [wxd]\d")


@pytest.mark.parametrize("target", WANTED)
def test_inner_loops_stay_in_vector_registers(target):
    output = subprocess.check_output(
        [sys.executable, "-m", "tests.kernels.assembly"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"SKRBF_KERNEL_TARGET": target, "NUMBA_BOUNDSCHECK": "0"},
    )
    n_registers, instructions = WANTED[target]
    for (name, loop), wanted in zip(json.loads(output).items(), instructions, strict=True):
        assert [line for line in loop if SPILL.search(line) or SCALAR_PRODUCT.match(line)] == []
        assert sum(line.startswith(wanted) for line in loop) == n_registers, name
        assert len(loop) <= 6 * n_registers, name
