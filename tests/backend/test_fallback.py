"""Ops with no kernel on their place, and what the modes say of a device."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import opwright
from opwright import ops

pytestmark = pytest.mark.builds

PRELUDE = """
import warnings, opwright, guest, toy, bare
from opwright import ops
x = opwright.tensor([1.0, 2.0]).to("toy:0")
"""


def run(packages, code, prelude=PRELUDE, **variables):
    """In a new process, where no op has warned yet."""
    path = os.pathsep.join([str(packages), *sys.path])
    environment = {**os.environ, "PYTHONPATH": path, **variables}
    command = [sys.executable, "-c", prelude + code]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_each_op_warns_once_for_each_place(packages):
    code = """
x.requires_grad = True
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for _ in range(2):
        ops.exp_(ops.exp(ops.tanh(x.T)).detach())
        ops.exp_grad(x.detach(), x.detach())
        ops.exp(x.to("bare"))
        guest.triple(x.to("cpu").to("toy:0", "float64"))
for each in caught:
    print(each.category.__name__, each.filename, each.message)
"""
    result = run(packages, code)
    assert result.stdout.splitlines() == [
        f"RuntimeWarning <string> {op}: no kernel for {key}, so it falls back to the CPU"
        for op, key in [
            ("exp", "float32 on toy:0"),
            ("exp_grad", "float32 on toy:0"),
            ("exp", "float32 on bare"),
            ("triple", "float64 on toy:0"),
        ]
    ], result.stderr


def test_a_warning_that_is_an_error_stops_every_call(packages):
    code = """
warnings.simplefilter("error")
for _ in range(2):
    try:
        ops.exp_(x)
    except RuntimeWarning:
        print(x.tolist())
"""
    result = run(packages, code)
    assert result.stdout == "[1.0, 2.0]\n" * 2, result.stderr


def test_no_fallback_nests_and_belongs_to_its_thread(guest):
    x = opwright.tensor([0.0], "float64").to("toy:0")
    x.requires_grad = True
    y = ops.exp(x)
    with opwright.no_fallback(), ThreadPoolExecutor(1) as pool:
        for name, call in [
            ("exp", lambda: ops.exp(x)),
            ("exp_grad", y.backward),
            ("triple", lambda: guest.triple(x)),
        ]:
            message = f"^{name}: no kernel for float64 on toy:0, and falling back .* forbidden"
            with pytest.raises(NotImplementedError, match=message):
                call()
        with opwright.no_fallback(False):
            assert ops.exp(x).item() == 1
        assert pool.submit(ops.exp, x).result().item() == 1
    y.backward()
    assert x.grad.tolist() == [1]


def test_an_op_with_no_kernel_anywhere_says_so(guest):
    with pytest.raises(NotImplementedError, match="triple: no kernel for float16 on bare; there"):
        guest.triple(opwright.tensor([1], "float16").to("bare"))


def test_the_log_shows_copies_and_fallback(packages):
    result = run(packages, "ops.exp(x); x + opwright.tensor(1)", OPWRIGHT_LOG="debug")
    assert (
        "opwright.exp: key (toy:0, dense, float32), kernel exp for float32 on cpu; "
        "fallback: results copied back to toy:0; x copied from toy:0 to cpu\n"
    ) in result.stderr
    assert (
        "kernel add for float32 on toy:0; y copied from cpu to toy:0; "
        "y converted from int64 to float32\n"
    ) in result.stderr


def test_a_mistake_while_loading_fails_the_import(packages):
    result = run(packages, "import toy", prelude="")
    assert result.returncode == 1
    assert "guest.triple: no library that is loaded" in result.stderr


def test_check_nan_inf_sees_into_a_device(guest):
    x = opwright.tensor([1.0, 3e38]).to("toy:0")
    for op in (lambda x: x + x, ops.exp, guest.triple, lambda x: ops.tanh_grad(x, x)):
        with (
            opwright.check_nan_inf(),
            pytest.raises(FloatingPointError, match=r"has -?inf at index \[1\]"),
        ):
            op(x)


def test_the_profile_waits_for_the_queue(toy):
    x = opwright.tensor([1.0]).to("toy:0")
    with opwright.profile() as profile:
        toy.pause(x, 50)
    (event,) = profile.events
    assert event.kernel_ns >= 50e6


def test_threads_share_a_device():
    def work(value):
        x = opwright.tensor([value] * 8, "float32", requires_grad=True)
        for _ in range(20):
            y = x.to("toy:0")
            (y * y + y).sum().backward()
        return x.grad.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[20 * (2 * i + 1)] * 8 for i in range(4)]


def test_each_member_of_a_list_stays_on_its_place(toy, guest):
    x = [opwright.tensor([1.0, 2.0]).to("toy:0"), opwright.tensor([3.0])]
    w = opwright.tensor(2.0, requires_grad=True)
    out = guest.scale_all(x, w)
    assert [(each.place, each.tolist()) for each in out] == [("toy:0", [2, 4]), ("cpu", [6])]
    for create_graph in (False, True):
        total = out[0].sum().to("cpu") + out[1].sum()
        assert (
            opwright.grad(total, [w], retain_graph=True, create_graph=create_graph)[0].item() == 6
        )
    guest.scale_all_(x, w.detach())
    assert [(each.place, each.tolist()) for each in x] == [("toy:0", [2, 4]), ("cpu", [6])]


def test_gradients_are_added_up_on_a_device(toy):
    x, w, dy = (ops.full([40, 40], 1, "float32") for _ in range(3))
    total = w.to("bare")
    with pytest.raises(ValueError, match="must be on cpu"):
        ops.matmul_grad(x, w, dy, needs=(False, True), into=(None, total))
    x, w, dy = (each.to("bare") for each in (x, w, dy))
    w.requires_grad, w.grad = True, total
    ops.matmul_grad(x, w.to("meta"), dy, needs=(False, True), into=(None, total))
    opwright.checkpoint(lambda x: (x * 2) @ w, x).backward(dy, defer=w)()
    assert set(total.numpy().flat) == {1 + 40 + 80}
