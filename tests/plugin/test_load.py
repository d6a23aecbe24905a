"""opwright.load."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import opwright
from plugin.projects import environment, formula_op, kernel, kernel_op, run

YAML = kernel_op("f")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "the cache"
    monkeypatch.setenv("OPWRIGHT_CACHE_DIR", str(folder))
    return folder


def entries(cache):
    return [path for path in cache.glob("*") if path.is_dir()]


def compiled(capsys):
    return sorted(re.findall(r"compiled (.*)", capsys.readouterr().err))


def at_three(module):
    return module.f(opwright.tensor(3.0)).item()


def script(expression):
    """A command that loads f, and prints f(3)."""
    call = f"opwright.load({YAML!r}, [{kernel('f', expression)!r}])"
    return [sys.executable, "-c", f"import opwright; print({call}.f(opwright.tensor(3.0)).item())"]


def test_importing_opwright_imports_none_of_the_machinery():
    loaded = run(
        sys.executable, "-c", "import opwright, sys; print(*sys.modules)", env=environment()
    )
    assert not {"opwright_gen", "opwright._build.cached_library", "yaml", "jinja2"} & set(
        loaded.split()
    )


@pytest.mark.parametrize(
    ("arguments", "keywords", "kind", "message"),
    [
        ([3], {}, TypeError, "yaml must be text, a path or a list of them, but got int"),
        ([YAML, [None]], {}, TypeError, "sources must be .* but got NoneType"),
        (["absent.yaml"], {}, FileNotFoundError, "yaml names 'absent.yaml'"),
        ([YAML, "absent.cc"], {}, FileNotFoundError, "sources names 'absent.cc'"),
        ([[]], {}, ValueError, "holds no .yaml"),
        ([YAML], {"name": "../up"}, ValueError, "cannot name"),
        ([YAML], {"name": "opwright"}, ValueError, "standard library"),
        ([formula_op("f", "x + y")], {}, ValueError, "<yaml>:4:17: error: .*'y'"),
    ],
)
def test_bad_arguments(cache, arguments, keywords, kind, message):
    with pytest.raises(kind, match=message):
        opwright.load(*arguments, **keywords)
    assert not entries(cache)


def test_yaml_errors_name_the_users_file(tmp_path):
    (tmp_path / "mine.yaml").write_text(formula_op("g", "x + y"))
    with pytest.raises(ValueError, match=f"{tmp_path}/mine.yaml:4:17: error:"):
        opwright.load([YAML, tmp_path])


def test_no_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(RuntimeError, match=r"no C\+\+ compiler 'no-such-compiler'"):
        opwright.load(YAML)


@pytest.mark.builds
def test_a_compiler_error_is_in_the_exception_and_leaves_no_entry(cache):
    with pytest.raises(RuntimeError, match=r"<source>:8:\d+: error: .*undeclared_name"):
        opwright.load(YAML, kernel("f", "undeclared_name"))
    assert not entries(cache)


@pytest.mark.builds
def test_files_are_cached_by_content_with_the_headers_they_include(tmp_path, cache, capsys):
    folder = tmp_path / "my ops"
    (folder / "inner").mkdir(parents=True)
    (folder / "ops.yaml").write_text(YAML)
    source = '#include "inner/a.h"\n' + kernel("f", "v * FACTOR").replace("myops", "named")
    (folder / "f.cc").write_text(source)
    (folder / "inner/a.h").write_text('#pragma once\n#include "b.h"\n#include "../inner/a.h"\n')
    (folder / "inner/b.h").write_text("#define FACTOR 2\n")

    first = opwright.load(folder, [folder / "f.cc"], name="named")
    assert "compiled f.cc" in capsys.readouterr().err
    moved = shutil.copytree(folder, tmp_path / "moved")
    assert opwright.load(str(moved / "ops.yaml"), moved, name="named") is first
    assert capsys.readouterr() == ("", "")

    (folder / "inner/b.h").write_text("#define FACTOR 5\n")
    second = opwright.load(folder, [folder / "f.cc"], name="named")
    assert (at_three(first), at_three(second)) == (6, 15)
    assert len(entries(cache)) == 2


@pytest.mark.builds
def test_libraries_of_one_name_capture_nothing_of_each_others(cache):
    # An inline variable is what GCC would share even between libraries that are loaded locally.
    sources = [
        "inline int calls = 0;\n" + kernel("f", f"v * {factor} + calls++") for factor in (10, 100)
    ]
    code = (
        "import opwright, os, sys; sys.setdlopenflags(os.RTLD_NOW | int(sys.argv[1])); "
        f"a, b = (opwright.load({YAML!r}, each) for each in {sources!r}); "
        "print([each.f(opwright.tensor(3.0)).item() for each in (a, b, a, b)])"
    )
    for scope in (os.RTLD_LOCAL, os.RTLD_GLOBAL):
        output = run(sys.executable, "-c", code, str(scope), env=environment())
        assert output.splitlines()[-1] == "[30.0, 300.0, 31.0, 301.0]"


@pytest.mark.builds
def test_processes_and_threads_share_one_build(cache, capsys):
    with ThreadPoolExecutor(5) as pool:
        processes = [pool.submit(run, *script("v + 4"), env=environment()) for _ in range(3)]
        threads = [pool.submit(opwright.load, YAML, kernel("f", "v + 4")) for _ in range(2)]
    outputs = [each.result() for each in processes]
    assert [output.splitlines()[-1] for output in outputs] == ["7.0"] * 3
    assert threads[0].result() is threads[1].result()
    assert at_three(threads[0].result()) == 7
    assert "".join([*outputs, capsys.readouterr().err]).count("opwright: built") == 1


@pytest.mark.builds
def test_a_killed_build_and_a_damaged_entry_are_not_trusted(cache):
    # Only the system's folders are on PATH, as in a notebook whose environment is not activated.
    env = environment(PATH=os.defpath)
    with subprocess.Popen(script("v + 5"), env=env, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "compiled" in line)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    output = run(*script("v + 5"), env=env)
    assert "opwright: built" in output and output.endswith("\n8.0\n")
    assert run(*script("v + 5"), env=env) == "8.0\n"

    (library,) = cache.glob("*/libmyops*")
    library.write_bytes(library.read_bytes()[:5000])
    output = run(*script("v + 5"), env=env)
    assert "opwright: built" in output and output.endswith("\n8.0\n")


@pytest.mark.builds
def test_a_file_that_changes_during_the_build_gives_no_entry(tmp_path, cache, monkeypatch):
    source = tmp_path / "f.cc"
    source.write_text(kernel("f", "v + 6"))

    class EditsOnProgress:
        def write(self, text):
            if "compiling" in text:
                source.write_text(kernel("f", "v + 7"))

        def flush(self):
            pass

    monkeypatch.setattr(sys, "stderr", EditsOnProgress())
    with pytest.raises(RuntimeError, match="changed during the build"):
        opwright.load(YAML, source)
    assert not entries(cache)


@pytest.mark.builds
def test_headers_on_the_include_path_are_followed(tmp_path, cache, monkeypatch, capsys):
    flagged, listed = tmp_path / "by flag", tmp_path / "by $variable #2"
    flagged.mkdir()
    listed.mkdir()
    monkeypatch.setenv("CXXFLAGS", f"-I '{flagged}'")
    monkeypatch.setenv("CPATH", str(listed))
    source = "#include <factor.h>\n" + kernel("f", "v * FACTOR")

    def loaded_with(folder, factor):
        (folder / "factor.h").write_text(f"#define FACTOR {factor}\n")
        os.utime(folder / "factor.h", (1e9, 1e9))
        return opwright.load(YAML, source)

    first, edited, hidden = loaded_with(listed, 2), loaded_with(listed, 3), loaded_with(flagged, 4)
    assert [at_three(each) for each in (first, edited, hidden)] == [6, 9, 12]
    (flagged / "factor.h").unlink()
    capsys.readouterr()
    assert loaded_with(listed, 2) is first
    assert capsys.readouterr().err == ""


def in_own_mounts(*commands, **options):
    """Runs shell commands that can mount for themselves. Permissions alone would not stop root."""
    start = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    if not shutil.which("unshare") or subprocess.run([*start, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    return run(*start, "\n".join(map(shlex.join, commands)), env=environment(), **options)


@pytest.mark.builds
def test_a_warm_cache_may_be_read_only_and_warns_again(cache):
    yaml = formula_op("f", "x + 8") + "  made_by : me\n"
    code = f"import opwright; print(opwright.load({yaml!r}).f(opwright.tensor(3.0)).item())"
    load = [sys.executable, "-c", code]
    assert run(*load, env=environment()).count("warning: unknown key 'made_by'") == 1
    read_only = ["mount", "--bind", "-o", "ro", str(cache), str(cache)]
    output = in_own_mounts(read_only, load)
    assert output.count("<yaml>:5:3: warning: unknown key 'made_by'") == 1
    assert output.endswith("\n11.0\n")
    output = in_own_mounts(read_only, script("v + 9"), fails=True)
    assert "lacks myops, and cannot be written" in output and "OPWRIGHT_CACHE_DIR" in output


@pytest.mark.builds
@pytest.mark.parametrize("limit", ["size=8k", "size=300k", "nr_inodes=30"])
def test_a_full_cache_says_so(cache, limit):
    cache.mkdir()
    small = ["mount", "-t", "tmpfs", "-o", limit, "tmpfs", str(cache)]
    last_line = in_own_mounts(small, script("v + 10"), fails=True).splitlines()[-1]
    assert "has no space left to build myops" in last_line and "OPWRIGHT_CACHE_DIR" in last_line


@pytest.mark.parametrize("name", ["kernels.cu", "helper.c", "fast.S"])
def test_a_source_that_would_not_be_compiled_is_refused(tmp_path, cache, name):
    (tmp_path / "f.cc").write_text(kernel("f", "v"))
    (tmp_path / name).write_text("")
    (tmp_path / ".outer").mkdir()
    (tmp_path / ".outer" / "link").symlink_to(tmp_path)
    with pytest.raises(ValueError, match=f"cannot compile '.*link/{name}'"):
        opwright.load(YAML, tmp_path / ".outer")
    for sources in (tmp_path, [tmp_path / "f.cc", tmp_path / name]):
        with pytest.raises(ValueError, match=f"cannot compile '{tmp_path / name}'"):
            opwright.load(YAML, sources)
    assert not cache.exists()


@pytest.mark.builds
def test_an_edit_compiles_only_what_it_changes(tmp_path, capsys):
    folder = tmp_path / "src"
    folder.mkdir()
    (folder / "notes.txt").write_text("")
    (folder / "part.c").write_text("#define OFFSET 1\n")
    (folder / "f.cc").write_text('#include "part.c"\n' + kernel("f", "v + OFFSET"))
    (folder / "g.cc").write_text(kernel("g", "v * 2"))

    def values(formula, more=""):
        yaml = YAML + kernel_op("g") + formula_op("h", formula) + more
        library = opwright.load(yaml, folder)
        return [getattr(library, name)(opwright.tensor(3.0)).item() for name in "fgh"]

    assert values("x * 5") == [4, 6, 15] and len(compiled(capsys)) == 6
    assert values("x * 7") == [4, 6, 21] and compiled(capsys) == ["formulas.cc"]
    (folder / "part.c").write_text("#define OFFSET 2\n")
    assert values("x * 5") == [5, 6, 15] and compiled(capsys) == ["f.cc"]
    assert values("x * 5", "# a comment\n") == [5, 6, 15] and compiled(capsys) == []


@pytest.mark.builds
def test_a_damaged_object_is_not_reused(cache):
    opwright.load(formula_op("f", "x + 11"))
    for each in cache.glob("*/*.o"):
        each.write_bytes(each.read_bytes()[:100])
    assert at_three(opwright.load(formula_op("f", "x + 12"))) == 15


@pytest.mark.builds
def test_the_cache_evicts_the_oldest_that_no_process_uses(cache, monkeypatch):
    def load(number, then=""):
        code = f"import opwright; m = opwright.load({formula_op('f', f'x + {number}')!r})"
        return [sys.executable, "-c", f"{code}; print(m.__name__, flush=True); {then}"]

    def name_of(number, **more):
        return run(*load(number), env=environment(**more)).split()[-1]

    cache.mkdir()
    theirs = cache / "photos"
    theirs.mkdir()
    (theirs / "opwright.checksum").write_text("kept")
    # It imports a module of its library only once the others have been built.
    waiting = load(1, "input(); __import__(m.__name__ + '._formulas')")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(waiting, env=environment(), **pipes) as user:
        used, touched, oldest = user.stdout.readline().strip(), name_of(2), name_of(3)
        assert name_of(2) == touched
        # Pads two of them, so that just one has to go.
        for each in (touched, oldest):
            (cache / each / "padding").write_bytes(bytes(6 * 10**6))
        newest = name_of(4, OPWRIGHT_CACHE_MB=10)
        assert {each.name for each in cache.iterdir()} == {"photos", used, touched, newest}
        last = name_of(5, OPWRIGHT_CACHE_MB=0)
        assert {each.name for each in cache.iterdir()} == {"photos", used, last}
        user.communicate("\n")
    assert user.returncode == 0
    monkeypatch.setenv("OPWRIGHT_CACHE_MB", "1GB")
    with pytest.raises(ValueError, match="OPWRIGHT_CACHE_MB must be a whole number"):
        opwright.load(YAML)


@pytest.mark.builds
def test_a_static_library_is_followed(tmp_path, monkeypatch):
    monkeypatch.setenv("LDFLAGS", f"-L{tmp_path} -lfactor")
    found = []
    for factor in (2, 5):
        (tmp_path / "factor.cc").write_text(f"int factor() {{ return {factor}; }}")
        run("c++", "-fPIC", "-c", "factor.cc", cwd=tmp_path)
        run("ar", "rc", "libfactor.a", "factor.o", cwd=tmp_path)
        found.append(at_three(opwright.load(YAML, "int factor();\n" + kernel("f", "v * factor()"))))
    assert found == [6, 15]
