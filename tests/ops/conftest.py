import pytest

import opwright


@pytest.fixture(autouse=True)
def _restore_threads():
    threads = opwright.get_num_threads()
    yield
    opwright.set_num_threads(threads)
