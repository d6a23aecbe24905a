"""opwright.profile."""

import json
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import opwright
from opwright import float32, ops


def ones(*shape, requires_grad=False):
    return opwright.tensor(np.ones(shape, np.float32), requires_grad=requires_grad)


def names(profile):
    return [event.name for event in profile.events]


def trace_of(profile, folder):
    profile.export(folder / "trace.json")
    text = (folder / "trace.json").read_text(encoding="utf-8")
    return json.loads(text, parse_constant=pytest.fail)["traceEvents"]


def test_an_event_describes_its_call():
    with opwright.profile() as profile:
        ops.matmul(ones(2, 3), ones(4, 3), transpose_y=True)
    ops.exp(ones(1))
    (event,) = profile.events
    assert (event.library, event.name, event.is_gradient) == ("opwright", "matmul", False)
    assert event.inputs == {"x": ((2, 3), float32), "y": ((4, 3), float32)}
    assert event.outputs == {"out": ((2, 4), float32)}
    assert event.attributes == {"transpose_x": False, "transpose_y": True}
    assert (event.dtype, event.place, event.fell_back) == (float32, "cpu", False)
    assert (event.thread, event.depth, event.bytes) == (threading.get_ident(), 0, 2 * 4 * 4)
    assert 0 < event.kernel_ns <= event.infer_meta_ns + event.kernel_ns <= event.total_ns


def test_gradients_are_recorded_in_backward_and_in_direct_calls():
    x = ones(3, requires_grad=True)
    with opwright.profile() as profile:
        ops.tanh(x).sum().backward()
        ops.sin_grad(ones(3), ones(3))
    gradients = [event.name for event in profile.events if event.is_gradient]
    assert gradients == ["sum_grad", "tanh_grad", "sin_grad"]
    assert profile.events[-1].outputs == {"x_grad": ((3,), float32)}


def test_the_ops_of_a_rule_lie_inside_its_gradient():
    x = ones(3, requires_grad=True)
    with opwright.profile() as profile:
        ops.sin_grad(x, ones(3))
    outer, *inner = profile.events
    assert (outer.name, outer.depth) == ("sin_grad", 0)
    assert "cos" in [event.name for event in inner]
    assert outer.total_ns - outer.self_ns == sum(e.total_ns for e in inner if e.depth == 1)


def test_lists_absent_tensors_intermediates_and_writes():
    x = ones(2, 2)
    with opwright.profile() as profile:
        ops.split(x, [1, 1], 0)
        ops.layer_norm(x, None, None)
        ops.add_(x, x)
    split, norm, add = profile.events
    assert split.outputs == {"out": [((1, 2), float32)] * 2}
    assert norm.inputs["scale"] is None
    assert list(norm.outputs) == ["out", "mean", "variance"]
    assert (add.name, add.bytes, x.tolist()) == ("add_", 0, [[2, 2], [2, 2]])


def test_meta_allocates_nothing():
    x = ops.full([1000, 1000], 0, "float32", "meta")
    with opwright.profile() as profile:
        ops.matmul(x, x)
    assert [(event.name, event.bytes) for event in profile.events] == [("matmul", 0)]


def test_profiles_nest_and_one_entered_twice_records_once():
    x = ones(1)
    with opwright.profile() as outer:
        ops.sin(x)
        with opwright.profile() as inner, outer:
            ops.cos(x)
        ops.tan(x)
    with inner:
        ops.exp(x)
    assert (names(outer), names(inner)) == (["sin", "cos", "tan"], ["cos", "exp"])


def test_an_op_that_raises_is_recorded_and_the_profile_ends():
    with pytest.raises(ValueError, match="matmul"), opwright.profile() as profile:
        ops.matmul(ones(2, 3), ones(2, 3))
    ops.exp(ones(1))
    assert [(event.name, event.outputs) for event in profile.events] == [("matmul", {})]
    assert "matmul" in profile.table()


def test_only_threads_that_enter_are_recorded(tmp_path):
    name = 'a "thread"\\\n\udcff'
    together = threading.Barrier(2, timeout=30)

    def entering():
        with profile:
            together.wait()
            ops.cos(ones(1))

    with opwright.profile() as profile:
        threads = [threading.Thread(target=entering, name=each) for each in (name, "other")]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(ops.sin, ones(1)).result()
    assert names(profile) == ["cos", "cos"]
    trace = trace_of(profile, tmp_path)
    tracks = {each["args"]["name"]: each["tid"] for each in trace if each["ph"] == "M"}
    assert tracks.keys() == {name, "other"}
    assert {each["tid"] for each in trace if each["ph"] == "X"} == set(tracks.values())


def test_the_table_keeps_dtypes_apart():
    x = ones(16, 16)
    with opwright.profile() as profile:
        x @ x, x @ x
        with opwright.autocast("bfloat16"):
            x @ x
    rows = [line.split() for line in profile.table().splitlines()]
    calls = {row[1]: row[3] for row in rows if row[0] == "matmul"}
    assert calls == {"float32": "2", "bfloat16": "1"}
    assert [row[-1] for row in rows if row[:2] == ["matmul", "float32"]] == ["2,048"]


def test_the_trace_is_strict_json(tmp_path):
    with opwright.profile() as profile:
        ops.clip(ops.full([2], math.nan), -math.inf, 1.5)
    full, clip = (each for each in trace_of(profile, tmp_path) if each["ph"] == "X")
    assert (full["name"], full["ts"], full["args"]["attributes"]["value"]) == ("full", 0, "nan")
    assert clip["args"]["attributes"] == {"min": "-inf", "max": 1.5}
    assert clip["args"]["inputs"] == {"x": [[2], "float32"]}
    assert clip["ts"] >= full["dur"] > 0


def test_an_empty_profile_and_bad_paths(tmp_path):
    profile = opwright.profile()
    assert (profile.events, trace_of(profile, tmp_path)) == ([], [])
    assert len(profile.table().splitlines()) == 1
    with pytest.raises(TypeError, match=r"export: path must be .* but is int"):
        profile.export(1)
    with pytest.raises(FileNotFoundError):
        profile.export(tmp_path / "absent" / "trace.json")


@pytest.mark.builds
def test_another_library(library, tmp_path):
    x, label = ones(2, requires_grad=True), '"quoted" \\ \n é'
    with opwright.profile() as profile:
        library.root_of(x).sum().backward()
        library.labelled(ones(1), label)
    ours = [event.name for event in profile.events if event.library == "moded"]
    assert ours == ["root_of", "root_of_grad", "labelled"]
    assert "moded.root_of_grad" in profile.table()
    assert trace_of(profile, tmp_path)[-1]["args"]["attributes"] == {"label": label}
