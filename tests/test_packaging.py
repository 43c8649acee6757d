"""Installed copies work outside the checkout. Building them needs the package index."""

import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
USERS_PROGRAM = """
import sys
from importlib.resources import files
from pathlib import Path

import autodiff, ops
import samediff.autodiff.engine, samediff.ops.math

assert ops.OWNER == autodiff.OWNER == "user"
for module in (samediff, samediff.autodiff.engine, samediff.ops.math):
    assert Path(module.__file__).is_relative_to(sys.prefix), module
assert files("samediff").joinpath("py.typed").is_file()
sd = samediff.SameDiff()
sd.math.square(sd.var("x", 3.0))
print(sd.calculate_gradients({})["x"])
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree, which a build is free to litter."""
    copy = tmp_path / "source"
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0")[:-1]:
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    return copy


def wheel(source):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", ".", cwd=source)
    (built,) = source.glob("dist/*.whl")
    return str(built)


def git_url(source):
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    run("git", *identity, "commit", "--no-gpg-sign", "--message", "Snapshot", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("requirement", [wheel, git_url])
def test_an_install_works_beside_a_users_own_ops_module(requirement, source, tmp_path):
    environment, project = tmp_path / "environment", tmp_path / "project"
    venv.create(environment)
    python = environment / "bin" / "python"
    pip = (sys.executable, "-m", "pip", "--python", python)
    run(*pip, "install", "--no-deps", requirement(source), cwd=tmp_path)
    shutil.rmtree(source)

    packages = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    assert [path.name for path in packages.iterdir() if path.suffix != ".dist-info"] == ["samediff"]
    # The dependencies come from this environment, without the hooks of its editable install.
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    project.mkdir()
    for name in ("ops.py", "autodiff.py"):
        (project / name).write_text('OWNER = "user"')
    (project / "main.py").write_text(USERS_PROGRAM)
    assert run(python, "main.py", cwd=project) == "6.0\n"


def test_importing_loads_no_heavy_library():
    script = "import sys, samediff; samediff.SameDiff(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "samediff" in loaded.split()
    heavy = {"llvmlite", "scipy", "networkx", "ml_dtypes", "onnx", "mpi4py", "pygraphviz"}
    heavy |= {"numpy.random", "samediff.training", "samediff.diagnostics", "zipfile"}
    assert not heavy & set(loaded.split())
