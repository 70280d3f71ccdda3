"""Which family of CPUs the tiles are shaped for.

Every shape gives the same results on every CPU, only more slowly on the wrong one. So tests can
set SKRBF_KERNEL_TARGET to run all of them on any host.
"""

import os

import llvmlite.binding
import numba


def _host_target() -> str:
    if not llvmlite.binding.get_process_triple().startswith("x86"):
        return "neon"
    features = numba.config.CPU_FEATURES
    if features is None:
        features = llvmlite.binding.get_host_cpu_features().flatten()
    return "avx512" if "+avx512f" in features else "avx2"


TARGET = os.environ.get("SKRBF_KERNEL_TARGET") or _host_target()
