"""The standard ops against Paddle's YAML: how many of its ops run, and with which signatures."""

import pytest

import opwright
from opwright import ops
from opwright_gen.diagnostics import Report
from opwright_gen.load import load
from opwright_gen.spelling import python_name


@pytest.fixture(scope="module")
def entries(corpus):
    return [draft.entry for draft in load([str(corpus)], Report()).drafts if draft.entry]


def ours(entry):
    return getattr(ops, python_name(entry.full_name), None)


def test_how_many_run(entries):
    forward = [each for each in entries if not each.is_backward]
    running = [each for each in forward if ours(each)]
    with_gradient = [e for e in running if e.backward and opwright.schema(ours(e)).backward]
    assert (len(forward), sum(bool(each.backward) for each in forward)) == (644, 375)
    assert len(running) >= 380
    assert len(with_gradient) >= 280


def test_arguments_have_paddles_names_and_order(entries):
    differing = {
        entry.full_name
        for entry in entries
        if ours(entry)
        and [each.name for each in opwright.schema(ours(entry)).arguments][: len(entry.args)]
        != [python_name(each.name) for each in entry.args]
    }
    # Paddle's cannot give the true gradient, or its derivative. Each op's docstring says why.
    assert differing == {"einsum_grad", "gumbel_softmax_grad"}
