"""Compilation and its cache, each in fresh processes."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from platform import machine

import pytest
from numpy.testing import assert_equal

import skrbf
from tests.saved.write import fitted_models, outputs

ROOT = Path(__file__).parents[2]
KERNEL = """
from .jit import kernel
from .table import two_sum

@kernel
def add(a: float, b: float) -> float:
    return two_sum(a, b)[0]
"""
ADD = "from skrbf._kernels.example import add; print(add(1.0, 2.0))"


def start(script, folder, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")} | variables
    command = [sys.executable, "-c", script]
    return subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    output = process.communicate(timeout=200)[0]
    assert process.returncode == 0
    return output.strip()


@pytest.fixture
def install(tmp_path):
    """Return a folder with kernels that have never run, and without the slow imports above them."""
    kernels, ignore = tmp_path / "skrbf" / "_kernels", shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(skrbf.__file__).parent / "_kernels", kernels, ignore=ignore)
    (kernels.parent / "__init__.py").touch()
    (kernels / "example.py").write_text(KERNEL)
    return tmp_path


def test_import_compiles_nothing_and_loads_no_extras(tmp_path):
    script = """
import sys
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    import skrbf
print(len(recorder.buffer), {"dask", "matplotlib"} & set(sys.modules))
"""
    assert finish(start(script, ROOT, NUMBA_CACHE_DIR=str(tmp_path))) == "0 set()"


def test_workers_compiling_at_once_and_then_an_upgrade(install):
    assert [finish(p) for p in [start(ADD, install) for _ in range(3)]] == ["3.0"] * 3
    assert "data loaded" in finish(start(ADD, install, NUMBA_DEBUG_CACHE="1"))
    helpers = install / "skrbf" / "_kernels" / "table.py"  # not the kernel's own file
    source = helpers.read_text()
    helpers.write_text(source.replace("rounded = a + b", "rounded = 2 * (a + b)"))
    assert finish(start(ADD, install)) == "6.0"


def test_no_writable_folder(install):
    # Files where the folders should go stop even the superuser.
    (install / "skrbf" / "_kernels" / "__pycache__").touch()
    (install / "home").touch()
    home = str(install / "home")
    assert finish(start(ADD, install, HOME=home, XDG_CACHE_HOME=home)) == "3.0"
    assert not list(install.rglob("*.nbi"))


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_truncated_cache_is_compiled_again(install, pattern):
    finish(start(ADD, install))
    (file,) = install.rglob(pattern)
    file.write_bytes(file.read_bytes()[:40])
    assert finish(start(ADD, install)) == "3.0"
    assert "data loaded" in finish(start(ADD, install, NUMBA_DEBUG_CACHE="1"))
    file.unlink()
    file.mkdir()  # can be neither read nor replaced
    assert finish(start(ADD, install)) == "3.0"


def test_disabling_the_compiler_is_named(install):
    script = f"try: exec({ADD!r})\nexcept RuntimeError as error: print(error)"
    assert "NUMBA_DISABLE_JIT" in finish(start(script, install, NUMBA_DISABLE_JIT="1"))


@pytest.mark.skipif(machine() != "x86_64", reason="emulates an AVX2 CPU")
def test_identical_predictions_at_another_vector_width(tmp_path):
    models = fitted_models()[:4]
    (tmp_path / "models").write_bytes(pickle.dumps(models))
    script = f"""
import pathlib, pickle
from skrbf._kernels.tiles import TILE_ROWS
from tests.saved.write import outputs
path = pathlib.Path({str(tmp_path / "models")!r})
path.write_bytes(pickle.dumps([outputs(model) for model in pickle.loads(path.read_bytes())]))
print(TILE_ROWS)
"""
    assert finish(start(script, ROOT, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="")) == "2"
    assert_equal(pickle.loads((tmp_path / "models").read_bytes()), list(map(outputs, models)))
