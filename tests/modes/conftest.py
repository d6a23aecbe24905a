import pytest

import opwright
from plugin.projects import formula_op, kernel, kernel_op

YAML = (
    formula_op("root_of", "sqrt(x)")
    + "  backward : auto\n"
    + formula_op("product", "x * y", "Tensor x, Tensor y")
    + "  autocast : low\n  backward : auto\n"
    + formula_op("loss", "x * x")
    + "  autocast : float32\n  backward : auto\n"
    + formula_op("labelled", "x", "Tensor x, str label")
    + "  autocast : inputs\n"
    + kernel_op("doubled")
    + "  autocast : low\n"
    + kernel_op("wide_only", kernel="doubled")
    + "  dtypes : float32\n  autocast : low\n"
    + kernel_op("tracked", "Tensor x, Tensor state")
    + "  mutates : state\n"
)
SOURCES = [
    kernel("doubled", "2 * v"),
    kernel("tracked", "v", "Tensor& state, ", "state.data<T>()[0] /= x.data<T>()[0];"),
]


@pytest.fixture(scope="session")
def library_recipe():
    """The arguments of `opwright.load` for a user's library."""
    return YAML, [source.replace("myops", "moded") for source in SOURCES]


@pytest.fixture(scope="session")
def library_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def library(library_recipe, library_cache):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPWRIGHT_CACHE_DIR", str(library_cache))
        return opwright.load(*library_recipe, name="moded")
