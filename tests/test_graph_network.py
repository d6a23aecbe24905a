import runpy

import pytest

pytest.importorskip("sklearn")


def test_the_graph_helps_to_label_its_nodes(root):
    example = runpy.run_path(str(root / "examples" / "graph_network.py"))
    joined, apart = (
        example["accuracy"](example["train"](graph), graph)
        for graph in (example["load"](), example["load"](0))
    )
    assert joined >= 0.93
    assert joined >= apart + 0.02
