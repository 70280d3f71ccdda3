"""Print the hot loop of each tile, as compiled for SKRBF_KERNEL_TARGET, in JSON."""

import json
import re

import llvmlite.binding as llvm
import numba
from numba import types

from skrbf._kernels.simd import load_line
from skrbf._kernels.target import TARGET
from skrbf._kernels.tiles import absolute_tile, as_tile, product_tile, square_tile, store_tile

MACHINES = {
    "avx2": ("x86_64-unknown-linux-gnu", "haswell"),
    "avx512": ("x86_64-unknown-linux-gnu", "skylake-avx512"),
    "neon": ("aarch64-unknown-linux-gnu", "neoverse-n1"),
}
TILES = {
    "16-bit products": (product_tile, types.int32),
    "16-bit absolutes": (absolute_tile, types.int32),
    "products": (product_tile, types.float64),
    "squares": (square_tile, types.float64),
}


def assembly(tile, item):
    @numba.njit(types.void(item[:, ::1], item[::1], item[::1]), _nrt=False, no_cfunc_wrapper=True)
    def run(rows, panels, out):
        store_tile(tile(as_tile(load_line(out, 0)), rows, 0, panels, 0), out, 0, 64)

    triple, cpu = MACHINES[TARGET]
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, opt=3)
    module = llvm.parse_assembly(run.inspect_llvm(run.signatures[0]))
    module.triple, module.data_layout = triple, str(machine.target_data)
    return machine.emit_assembly(module)


def hot_loop(text):
    """Return the instructions of the longest block that branches back to its own start."""
    blocks = re.findall(r"^(\.LBB\w+):(.*?)(?=^\.L)", text, re.MULTILINE | re.DOTALL)
    loops = [body.partition(f"{label}\n") for label, body in blocks]
    longest = max((body for body, branch, _ in loops if branch), key=len)
    return [" ".join(line.split()) for line in longest.splitlines() if re.match(r"\t\w", line)]


if __name__ == "__main__":
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    print(json.dumps({name: hot_loop(assembly(*tile)) for name, tile in TILES.items()}))
