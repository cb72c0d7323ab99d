"""Each case runs in a subprocess, on a private copy of the sources and thus a private cache."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import goant.engine

ENGINE_SCRIPT = """
import numpy as np
from goant.compilation import on_compile
from goant.engine.kernels.moments import KERNELS

x = np.random.default_rng(0).normal(size=(40, 21)).astype(np.float32)
out, notifications = np.zeros_like(x), []
with on_compile(lambda: notifications.append(1)):
    KERNELS["ts_mean"](out, x, 5)
    KERNELS["ts_kurt"](out[20:], x[20:], 5)
print(len(notifications), out.tobytes().hex())
"""

SAMPLE_SCRIPT = """
from goant.compilation import on_compile
from goant.sample.kernel import get_size

notifications = []
with on_compile(lambda: notifications.append(1)):
    size = get_size()
print(len(notifications), size)
"""


@pytest.fixture
def engine_copy(tmp_path):
    source = Path(goant.engine.__file__).parent
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(source, tmp_path / "goant" / "engine", ignore=ignore)


@pytest.fixture
def sample_package(tmp_path):
    """A package whose kernel embeds a constant from an indirectly imported module."""
    directory = tmp_path / "goant" / "sample"
    directory.mkdir(parents=True)
    sources = {
        "__init__": "",
        "unrelated": "",
        "indirect": "SIZE = 1",
        "direct": "from goant.sample.indirect import (\n    SIZE,\n)",
        "kernel": "from goant.compilation import compiled\nfrom goant.sample import direct\n"
        "get_size = compiled(lambda: direct.SIZE)",
    }
    for name, source in sources.items():
        (directory / f"{name}.py").write_text(source)
    return directory


def run_script(package_directory, script=ENGINE_SCRIPT, **variables):
    """Return the number of compile notifications, and the script's result."""
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    process = subprocess.run(
        [sys.executable, "-c", script],
        cwd=package_directory.parents[1],
        env=inherited | variables,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    notification_count, result = process.stdout.split()
    return int(notification_count), result


def test_kernel_recompiles_only_after_its_rule_changes(engine_copy):
    notification_count, values = run_script(engine_copy)
    assert notification_count == 1
    assert run_script(engine_copy) == (0, values)

    path = engine_copy / "kernels" / "moments.py"
    path.write_text(path.read_text().replace("total * (1 / bar.w)", "total * (2 / bar.w)"))
    notification_count, new_values = run_script(engine_copy)
    assert (notification_count, new_values != values) == (1, True)
    assert len(list(engine_copy.rglob("*.nbc"))) == 2  # the stale entries are replaced


@pytest.mark.parametrize(
    "source",
    [
        "from goant.sample.indirect import (\n    SIZE,\n)",
        "from .indirect import *",
        "import goant.sample.indirect as module; SIZE = module.SIZE",
        "def get():\n    from . import indirect\n    return indirect.SIZE\nSIZE = get()",
    ],
    ids=["absolute", "relative", "aliased", "local"],
)
def test_cache_follows_every_import_form(sample_package, source):
    (sample_package / "direct.py").write_text(source)
    assert run_script(sample_package, SAMPLE_SCRIPT) == (1, "1")
    (sample_package / "indirect.py").write_text("SIZE = 22")
    assert run_script(sample_package, SAMPLE_SCRIPT) == (1, "22")


def test_cache_ignores_change_to_unrelated_module(sample_package):
    script = "import goant.sample.unrelated" + SAMPLE_SCRIPT
    assert run_script(sample_package, script) == (1, "1")
    (sample_package / "unrelated.py").write_text("SIZE = 22")
    assert run_script(sample_package, script) == (0, "1")


def test_cache_skips_kernel_whose_source_changed_after_import(sample_package):
    edit = "import time; time.sleep(0.05); open('goant/sample/indirect.py', 'w').write('SIZE = 22')"
    script = f"import goant.sample.kernel; {edit}{SAMPLE_SCRIPT}"
    assert run_script(sample_package, script) == (1, "1")
    assert run_script(sample_package, SAMPLE_SCRIPT) == (1, "22")


def test_corrupt_entry_causes_one_recompilation(sample_package):
    assert run_script(sample_package, SAMPLE_SCRIPT) == (1, "1")
    [entry_path] = sample_package.rglob("*.nbc")
    content = entry_path.read_bytes()
    middle = len(content) // 2
    for corrupt in content[:middle], content[:middle] + b"\xff" * 64 + content[middle + 64 :]:
        entry_path.write_bytes(corrupt)
        assert run_script(sample_package, SAMPLE_SCRIPT) == (1, "1")
    assert run_script(sample_package, SAMPLE_SCRIPT) == (0, "1")


@pytest.mark.skipif(sys.platform != "linux", reason="sets XDG_CACHE_HOME")
def test_read_only_install_uses_user_cache_or_no_cache(engine_copy, tmp_path):
    # A regular file at the directory's path blocks even root, which permissions do not.
    blocking_file = engine_copy / "kernels" / "__pycache__"
    blocking_file.touch()
    user_cache = str(tmp_path / "user")
    _, values = run_script(engine_copy, XDG_CACHE_HOME=user_cache)
    assert run_script(engine_copy, XDG_CACHE_HOME=user_cache) == (0, values)
    assert run_script(engine_copy, XDG_CACHE_HOME=str(blocking_file)) == (1, values)


@pytest.mark.skipif(sys.platform == "win32", reason="sets a resource limit")
def test_full_disk_and_generic_cpu_give_identical_values(engine_copy):
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    result = run_script(engine_copy, full_disk + ENGINE_SCRIPT, PYTHONDONTWRITEBYTECODE="1")
    assert result == run_script(engine_copy, NUMBA_CPU_NAME="generic")
    assert len(list(engine_copy.rglob("*.nbc"))) == 2  # written by the second process


def test_numba_internals_are_confined_to_the_compilation_package():
    pattern = re.compile(r"numba\.core|cgutils|\b_nrt\b|\.nrt\.|\.codegen\(|\.make_array\(")
    repository = Path(__file__).parents[2]
    paths = [*repository.glob("goant/**/*.py"), *repository.glob("*/goant/**/*.py")]
    matches = {path for path in paths if pattern.search(path.read_text("utf-8"))}
    package = repository / "goant" / "compilation"
    assert matches == {package / "internals.py", package / "__init__.py"}
