"""A user's CMake project in a temporary folder, and the pieces that these tests put in one."""

import os
import subprocess
import sys
from pathlib import Path

import opwright

PACKAGE = Path(opwright.__file__).parent
HEADER = """\
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)
find_package(opwright CONFIG REQUIRED)
"""


def formula_op(name, formula, args="Tensor x"):
    return f"- op : {name}\n  args : ({args})\n  output : Tensor(out)\n  formula : {formula}\n"


def kernel_op(name, args="Tensor x", kernel=None, infer_meta="UnchangedInferMeta"):
    return f"""\
- op : {name}
  args : ({args})
  output : Tensor(out)
  infer_meta :
    func : {infer_meta}
    param : [x]
  kernel :
    func : {kernel or name}
"""


def kernel(name, expression, params="", prologue=""):
    """A kernel that computes `expression` from each element `v`."""
    return f"""\
#include "myops/declarations.h"
namespace myops::kernels {{
template <typename T>
void {name}(const Context&, const Tensor& x, {params}Tensor* out) {{
  {prologue}
  for (int64_t i = 0; i < x.numel(); ++i) {{
    const T v = x.data<T>()[i];
    out->data<T>()[i] = {expression};
  }}
}}
OPWRIGHT_INSTANTIATE({name});
}}
"""


def run(*command, cwd=None, env=None, fails=False):
    """What the command printed, on both streams."""
    done = subprocess.run(
        command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert (done.returncode != 0) == fails, f"{command}\n{done.stdout[-8000:]}"
    return done.stdout


def environment(*python_path, **more):
    """Child processes find this opwright, and the tools that were installed beside pytest."""
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, [*python_path, PACKAGE.parent])),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        **{name: str(value) for name, value in more.items()},
    }


def command(*arguments, env=None, **options):
    """Runs `opwright`."""
    return run(
        sys.executable, "-m", "opwright_gen", *arguments, env=env or environment(), **options
    )


class Project:
    def __init__(self, folder, generator="Ninja"):
        self.folder = folder
        self.generator = generator
        self.binary = folder / "build"
        self.environment = environment(self.binary / "python", CCACHE_BASEDIR=folder)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def replace(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def configure(self, fails=False):
        settings = [f"-Dopwright_DIR={PACKAGE / 'cmake'}", f"-DPython_EXECUTABLE={sys.executable}"]
        places = ["-S", self.folder, "-B", self.binary]
        return run(
            "cmake", *places, "-G", self.generator, *settings, env=self.environment, fails=fails
        )

    def build(self, *options, fails=False):
        return run(
            "cmake", "--build", self.binary, "-j2", *options, env=self.environment, fails=fails
        )

    def install(self, prefix):
        run("cmake", "--install", self.binary, "--prefix", prefix, env=self.environment)

    def python(self, script, fails=False):
        return run(sys.executable, "-c", script, env=self.environment, fails=fails)

    def value(self, expression):
        """The number that an expression gives in a new process, where x is 3."""
        start = "import myops, opwright; x = opwright.tensor(3.0); "
        return float(self.python(f"{start}print(({expression}).item())"))

    def generated(self):
        files = filter(Path.is_file, (self.binary / "generated" / "myops").rglob("*"))
        return {path: path.read_bytes() for path in files}
