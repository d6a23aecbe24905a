"""Another library's ops on sharded tensors."""

import pytest

from dist.launcher import run_checks
from dist.own_library import load
from formulas import with_features, with_lists


@pytest.mark.builds
def test_a_library_brings_its_own_rules(tmp_path, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_CACHE_DIR", str(tmp_path))
    load()
    run_checks(3, "own_rules")


@pytest.mark.builds
def test_named_axes_give_a_rule():
    with_features.load()
    run_checks(3, "named_axes")


@pytest.mark.builds
def test_each_member_of_a_list_is_split_in_its_own_way():
    with_lists.load()
    run_checks(3, "lists")
