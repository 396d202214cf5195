"""tminus works when it is installed outside the checkout, from a wheel and from a git URL."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support.server import ROOT
from tests.support.workspace import environment


def run(*command, cwd):
    variables = {
        name: value for name, value in environment().items() if not name.startswith(("PYTHON", "GIT_"))
    }
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """What a commit of the working tree would hold."""
    if not shutil.which("git") or not (ROOT / ".git").exists():
        pytest.skip("this needs git and a clone of the project; to get git: apt-get install git")
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split(
        "\0"
    ):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", *author, "commit", "--message=Test", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, cwd=repository)
    [built] = folder.glob("*.whl")
    return built


def install(requirement, folder):
    """A new environment, which borrows our libraries and so needs no network. Returns its bin/."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    # Python does not follow the .pth files in a borrowed folder, so the checkout stays out of sight.
    (packages / "libraries.pth").write_text(
        "\n".join({sysconfig.get_path(name) for name in ("purelib", "platlib")})
    )
    python = folder / "bin/python"
    options = ("--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed")
    run(python, "-m", "pip", "install", *options, requirement, cwd=folder)
    assert Path(run(python, "-c", "import tminus; print(tminus.__file__)", cwd=folder)).is_relative_to(
        packages
    )
    return folder / "bin"


def test_the_wheel_installs_only_tminus(wheel):
    with zipfile.ZipFile(wheel) as archive:
        folders = {name.partition("/")[0] for name in archive.namelist()}
    assert {folder for folder in folders if not folder.endswith(".dist-info")} == {"tminus"}


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_and_a_new_workspace_work(origin, wheel, repository, tmp_path):
    requirement = wheel if origin == "wheel" else f"git+{repository.as_uri()}"
    tminus = install(requirement, tmp_path / "environment") / "tminus"

    assert origin == "git" or "COMPLETED" in run(tminus, "demo", cwd=tmp_path)

    run(tminus, "init", "workspace", cwd=tmp_path)
    workspace = tmp_path / "workspace"
    result = json.loads(run(tminus, "run", "settlement", "--date", "2026-01-02", "--json", cwd=workspace))
    rows = sum(len(file.read_bytes().splitlines()) - 1 for file in workspace.glob("inbox/20260102/*.csv"))
    assert result["status"] == "COMPLETED"
    assert result["written"] == rows > 0
