"""The wheel, installed outside the checkout. Dependencies come from the cache that `make test` filled."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UV = [sys.executable, "-m", "uv", "--offline", "--quiet"]
PACKAGED = ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore", "jobs", "udfs", "conf")


def run(command, folder, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run([sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder], ROOT)
    return next(folder.glob("*.whl"))


def clean_environment(folder, requirement):
    (folder / "t1.csv").write_text("a,b\n1,5\n1,2\n2,9\n")
    (folder / "t2.csv").write_text("a,b\n1,1\n1,2\n3,0\n")  # three matches
    run([*UV, "venv", "--python", sys.executable, "env"], folder)
    install = [
        "pip",
        "install",
        "--python",
        "env",
        "--constraint",
        ROOT / "conf/constraints.txt",
        requirement,
    ]
    run([*UV, *install], folder)
    return str(folder / "env/bin")


def test_the_wheel_holds_the_two_packages_and_the_script(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    packages = [ROOT / "jobs/joincount", ROOT / "udfs/joincount_udfs"]
    files = ((package, path) for package in packages for path in package.rglob("*") if path.is_file())
    sources = {str(path.relative_to(package.parent)) for package, path in files if path.suffix != ".pyc"}
    assert [name.split("/", 1)[1] for name in names - sources] == ["scripts/count_join.py"]
    assert {"joincount/py.typed", "joincount_udfs/py.typed"} < sources < names


def test_one_wheel_serves_every_python(wheel):
    assert "-cp311-abi3-" in wheel.name
    assert "joincount_udfs/loops/ordering.abi3.so" in zipfile.ZipFile(wheel).namelist()


def test_the_sdist_has_what_a_build_needs_and_no_binary(tmp_path):
    run([sys.executable, "-m", "hatchling", "build", "--target", "sdist", "--directory", tmp_path], ROOT)
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert {"hatch_build.py", "udfs/joincount_udfs/loops/ordering.py"} < names
    assert not any(name.endswith(".so") for name in names)


@pytest.fixture
def changed(tmp_path):
    """A built checkout in which one loop has been changed since."""
    shutil.copytree(ROOT / "udfs", tmp_path / "udfs")
    shutil.copy(ROOT / "hatch_build.py", tmp_path)
    with (tmp_path / "udfs/joincount_udfs/loops/strings.py").open("a") as source:
        source.write("CHANGED = 7\n")

    def outcome(*arguments, **variables):
        settings = os.environ | {"PYTHONPATH": str(tmp_path / "udfs")} | variables
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=settings, capture_output=True, text=True
        )
        return done.returncode, done.stdout + done.stderr

    return outcome


def test_a_changed_loop_is_refused_until_it_is_rebuilt(changed):
    status, printed = changed("-m", "joincount", "count", "x.csv", "y.csv")
    assert (status, printed.count("\n")) == (1, 1) and "strings.py has changed" in printed
    assert changed("hatch_build.py") == (0, "")
    assert changed("-c", "from joincount_udfs.loops import strings; print(strings.CHANGED)") == (0, "7\n")


def test_a_missing_compiler_or_header_gets_one_line(changed):
    status, printed = changed("hatch_build.py", CC="no-such-compiler")
    assert (status, printed.count("\n")) == (1, 1) and "install gcc" in printed
    no_headers = "import hatch_build as b; b.sysconfig.get_path = lambda _: '.'; b.build(b.PACKAGE)"
    status, printed = changed("-c", no_headers)
    assert (status, printed.count("\n")) == (1, 1) and "apt install python3-dev" in printed


def test_a_plain_install_from_a_git_url_counts_without_java(tmp_path):
    (repository := tmp_path / "repository").mkdir()
    for name in PACKAGED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, repository / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--message", "Copy the sources"]):
        run([*git, *command], repository)
    only_ours = {"PATH": clean_environment(tmp_path, f"joincount @ git+{repository.as_uri()}")}
    assert run(["joincount", "count", "t1.csv", "t2.csv"], tmp_path, env=only_ours) == "3\n"
    command = ["joincount", "count", ".", "--engine", "spark"]
    refusal = subprocess.run(command, cwd=tmp_path, env=only_ours, capture_output=True, text=True)
    assert (refusal.returncode, refusal.stderr.count("\n")) == (1, 1)
    assert "[spark]" in refusal.stderr


def test_spark_submit_runs_the_installed_script(wheel, tmp_path):
    path = (
        clean_environment(tmp_path, f"joincount[spark] @ {wheel.as_uri()}") + os.pathsep + os.environ["PATH"]
    )
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK", "SPARK_HOME"))
    }
    command = 'spark-submit --conf spark.ui.enabled=false "$(which count_join.py)" t1.csv t2.csv'
    assert run(command, tmp_path, shell=True, env=environment | {"PATH": path}).split()[-1] == "3"


def test_a_library_that_is_too_old_is_named():
    script = "import pyarrow; pyarrow.__version__ = '14.0.1'; from joincount import cli; cli.run()"
    done = subprocess.run(
        [sys.executable, "-c", script, "count", "x.csv", "y.csv"], capture_output=True, text=True
    )
    message = "joincount: this Python has pyarrow 14.0.1, which is too old; pip install 'pyarrow>=18.0'\n"
    assert (done.returncode, done.stderr) == (1, message)
