"""What users get from an sdist, a wheel and a git URL."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path, PurePosixPath

import pytest

pytestmark = [pytest.mark.packaging, pytest.mark.builds]


class Machine:
    """A folder outside the checkout, and an environment that knows nothing of the checkout."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "tmp").mkdir()
        hidden = ("PYTHONPATH", "VIRTUAL_ENV", "CMAKE_PREFIX_PATH", "CMAKE_GENERATOR")
        self.environment = {name: value for name, value in os.environ.items() if name not in hidden}
        self.environment.update(
            TMPDIR=str(folder / "tmp"),
            XDG_DATA_HOME=str(folder / "data"),
            OPWRIGHT_CACHE_DIR=str(folder / "cache"),
        )
        if shutil.which("ccache"):
            # With build-dir=build, paths are then relative and the same wherever pip unpacks.
            self.environment.update(
                CMAKE_CXX_COMPILER_LAUNCHER="ccache",
                CCACHE_BASEDIR=str(folder),
                CCACHE_NOHASHDIR="1",
            )

    def run(self, *command, cwd=None, venv=None):
        environment = dict(self.environment)
        if venv:
            environment["PATH"] = f"{venv / 'bin'}{os.pathsep}{environment['PATH']}"
        done = subprocess.run(
            command, cwd=cwd or self.folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{command}\n{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
        return done.stdout

    def venv(self, name, *requirements):
        """A function that runs commands in a new environment, which has these installed."""
        venv = self.folder / name
        self.run(sys.executable, "-m", "venv", venv)

        def run(program, *arguments, cwd=None):
            return self.run(venv / "bin" / program, *arguments, cwd=cwd, venv=venv)

        run("pip", "install", *requirements)
        return run


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    return Machine(tmp_path_factory.mktemp("packaging"))


@pytest.fixture(scope="session")
def sdist(machine, root):
    machine.run(sys.executable, "-m", "build", "--sdist", "--outdir", "dist", root)
    return next(machine.folder.glob("dist/*.tar.gz"))


@pytest.fixture(
    scope="session", params=["set up", pytest.param("sdist", marks=pytest.mark.release)]
)
def wheel(request, machine, root):
    """The one that scripts/setup has built; or one from the sdist, in an isolated build."""
    if request.param == "set up":
        return next(root.glob(".venv/wheel/*.whl"), None) or pytest.skip("run scripts/setup first")
    options = ["--no-deps", "--no-cache-dir", "--config-settings=build-dir=build", "-w", "dist"]
    machine.run(sys.executable, "-m", "pip", "wheel", *options, request.getfixturevalue("sdist"))
    return next(machine.folder.glob("dist/*.whl"))


@pytest.fixture(scope="session")
def installed(machine, wheel):
    for left_over in ("venv", "projects"):
        shutil.rmtree(machine.folder / left_over, ignore_errors=True)
    return machine.venv("venv", f"{wheel}[examples]", "pytest")


def test_the_sdist_holds_sources_only(sdist):
    with tarfile.open(sdist) as archive:
        files = {PurePosixPath(*Path(each.name).parts[1:]): each.size for each in archive}
    junk = {".git", "__pycache__", "build", "dist", ".venv", ".hypothesis"}
    for path, size in files.items():
        # opwright.dist and its tests are sources.
        is_source = path.is_relative_to("src/opwright/dist") or path.is_relative_to("tests/dist")
        assert not (junk - {"dist"} if is_source else junk) & set(path.parts), path
        assert not any(part.endswith("_cache") for part in path.parts), path
        assert path.suffix not in (".so", ".o", ".pyc", ".whl", ".orig", ".rej", ".log"), path
        assert size < 1 << 20, path
    assert {"CMakeLists.txt", "LICENSE", "cmake", "gen", "src", "yaml"} <= {
        path.parts[0] for path in files
    }


def test_the_wheel_ships_what_libraries_are_built_with(wheel):
    assert "-cp310-abi3-" in wheel.name
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {
        "opwright/cmake/opwright-config.cmake",
        "opwright/include/opwright/kernel.h",
        "opwright/include/opwright/dygraph_functions.h",
        "opwright/ops/__init__.pyi",
        "opwright/ops/OPENBLAS_LICENSE.txt",
        "opwright/yaml/primitive.yaml",
        "opwright_gen/project/scaffold/pyproject.toml.in",
    } <= names
    tops = {name.split("/")[0] for name in names}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"opwright", "opwright_gen"}


def test_the_digits_example_runs(installed, machine, root):
    where = installed("python", "-c", "import opwright; print(opwright.__file__)")
    assert where.startswith(str(machine.folder))
    assert "accuracy" in installed("python", root / "examples" / "digits.py")


@pytest.mark.parametrize("options", [[], ["--no-build-isolation"], ["-e"]], ids=str)
def test_a_new_project_installs_and_passes_its_tests(installed, machine, wheel, options):
    name = f"project{len(''.join(options))}"
    project = machine.folder / "projects" / name
    installed("opwright", "new", project)
    assert f'"opwright @ {wheel.as_uri()}"' in (project / "pyproject.toml").read_text()
    installed("pip", "install", *options, ".", cwd=project)
    assert "2 passed" in installed("pytest", cwd=project)


def test_an_editable_install_rebuilds_on_import(installed, machine):
    project = machine.folder / "projects" / "edited"
    installed("opwright", "new", project)
    # The build folder of an isolated install, whose tools have gone, must not get in the way.
    installed("pip", "install", "-e", ".", cwd=project)
    installed("pip", "install", "--no-build-isolation", "-e", ".[test]", cwd=project)
    start = "import edited, opwright; x = opwright.tensor([3.0, 4.0]); "
    assert installed("python", "-c", start + "print(edited.squared_norm(x).item())") == "25.0\n"

    kernels = project / "src" / "kernels.cc"
    kernels.write_text(kernels.read_text().replace("T sum = 0", "T sum = 1"))
    (project / "yaml" / "more.yaml").write_text(
        "- {op: twice, args: (Tensor x), output: Tensor(out), formula: 2 * x}\n"
    )
    changed = "print(edited.squared_norm(edited.twice(x)).item())"
    assert installed("python", "-c", start + changed) == "101.0\n"


def test_the_rms_norm_example_installs(installed, machine, root):
    example = shutil.copytree(root / "examples" / "rms_norm", machine.folder / "projects/rms_norm")
    installed("pip", "install", "--no-build-isolation", ".", cwd=example)
    assert "2 passed" in installed("pytest", "tests", cwd=example)


def test_load_needs_no_activated_environment(installed, machine):
    script = (
        "import opwright; "
        "m = opwright.load('- {op: f, args: (Tensor x), output: Tensor(out), formula: x + 1}'); "
        "print(m.f(opwright.tensor(1.0)).item())"
    )
    python = machine.folder / "venv" / "bin" / "python"
    assert machine.run("env", f"PATH={os.defpath}", python, "-c", script) == "2.0\n"


@pytest.fixture(scope="session")
def shipped(installed, machine, wheel):
    """The wheels of a project that has gone since."""
    project, out = (machine.folder / each / wheel.parent.name for each in ("projects", "wheels"))
    project /= "shipped"
    installed("opwright", "new", project)
    with (project / "src" / "kernels.cc").open("a") as source:
        source.write("const char* where() { return __FILE__; }\n")
    # As `opwright new` once wrote it.
    toml = project / "pyproject.toml"
    toml.write_text(
        toml.read_text().replace(
            "dependencies = []", f'dependencies = ["opwright @ {wheel.as_uri()}"]'
        )
    )
    before = sorted(project.rglob("*"))
    installed("opwright", "wheel", "--out", out, cwd=project)
    assert sorted(project.rglob("*")) == before
    shutil.copytree(project / "tests", out.with_name(f"{out.name}-tests"))
    for gone in (project, machine.folder / "cache", machine.folder / "data"):
        shutil.rmtree(gone, ignore_errors=True)
    return out


def test_wheels_are_manylinux_and_name_no_path(installed, machine, shipped, root):
    wheels = sorted(shipped.iterdir())
    assert [each.name.split("-")[0] for each in wheels] == ["opwright", "shipped"]
    for each in wheels:
        tag = json.loads(installed("auditwheel", "show", "--json", each))["overall_tag"]
        assert tag.startswith("manylinux") and tag in each.name
        with zipfile.ZipFile(each) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        for name, data in files.items():
            assert not any(bytes(path) in data for path in (machine.folder, root)), name
    assert not any(b"Requires-Dist: opwright" in data for data in files.values())
    assert sum(map(len, files.values())) < 1 << 20


def test_wheels_run_in_a_fresh_environment(machine, shipped):
    own, runtime = (next(shipped.glob(f"{name}-*")) for name in ("shipped", "opwright"))
    fresh = machine.venv(f"fresh-{shipped.name}", own)
    lacking = "try: import shipped\nexcept ImportError as error: print(error)"
    assert "Install the opwright wheel that came with it" in fresh("python", "-c", lacking)
    fresh("pip", "install", own, runtime, "pytest")
    without_tools = ["env", "PATH=", machine.folder / f"fresh-{shipped.name}" / "bin" / "python"]
    assert "2 passed" in machine.run(*without_tools, "-m", "pytest", f"{shipped}-tests")
    script = """if True:
        import opwright, shipped
        with opwright.no_grad():
            assert not shipped.softclip(opwright.tensor(1.0, requires_grad=True)).requires_grad
        print(open("/proc/self/maps").read())"""
    mapped = {Path(word) for word in machine.run(*without_tools, "-c", script).split()}
    (runtime,) = (path for path in mapped if path.name.startswith("libopwright"))
    assert {each.parent for each in mapped if "omp.so" in each.name} == {runtime.parent}


def test_a_second_runtime_is_refused(installed, machine):
    project = machine.folder / "projects" / "repaired"
    installed("opwright", "new", project)
    installed("pip", "wheel", "--no-build-isolation", "--no-deps", ".", cwd=project)
    folder = installed("python", "-c", "from opwright import ops; print(*ops.__path__)").strip()
    repair = ["repair", "-z1", f"--ldpaths={folder}:/usr/lib/x86_64-linux-gnu:/usr/lib64"]
    installed("auditwheel", *repair, *project.glob("*.whl"), cwd=project)
    installed("pip", "install", *project.glob("wheelhouse/*.whl"))
    script = "try: import repaired\nexcept ImportError as error: print(error)"
    assert "its own copy of opwright's runtime" in installed("python", "-c", script)


@pytest.mark.release
def test_an_install_from_git_serves_new_projects(machine, root):
    if not (root / ".git").exists():
        pytest.skip("this is not a git checkout")
    from_git = machine.venv(
        "git_venv", "--config-settings=build-dir=build", f"git+{root.as_uri()}", "pytest"
    )
    from_git("opwright", "new", "cloned")
    project = machine.folder / "cloned"
    (repacked,) = machine.folder.glob("data/opwright/wheels/*/*.whl")
    assert f'"opwright @ {repacked.as_uri()}"' in (project / "pyproject.toml").read_text()
    from_git("pip", "install", ".", cwd=project)
    assert "2 passed" in from_git("pytest", cwd=project)

    # The repacked wheel is also all that another environment needs.
    elsewhere = machine.venv("other_venv", repacked, f"{project}[test]")
    assert "2 passed" in elsewhere("pytest", cwd=project)
