"""One call, with its gradients, on the CPU and on a device."""

import warnings

import numpy as np
import pytest

import opwright
import samples
from frameworks.bridged import flat
from opwright import ops

# Of the largest element.
TOLERANCE = {"float64": 1e-10, "float32": 1e-4, "float16": 4e-3, "bfloat16": 2**-5}


def as_is(array, dtype, place):
    return opwright.tensor(array, dtype).to(place)


def unaligned(array, dtype, place):
    """Contiguous, but one element into its memory."""
    padded = np.concatenate([np.zeros(1, array.dtype), array.ravel()])
    return as_is(padded, dtype, place)[1:].reshape(array.shape)


def transposed(array, dtype, place):
    return (
        as_is(array.T, dtype, place).transpose(*reversed(range(array.ndim)))
        if array.ndim
        else as_is(array, dtype, place)
    )


LAYOUTS = {"plain": as_is, "unaligned": unaligned, "transposed": transposed}


def results_on(place, op, args, dtype, layout, needs):
    """The outputs, and then the gradients."""
    leaves = []

    def make(array):
        is_floating = array.dtype.kind == "f"
        own = dtype if isinstance(dtype, str) else dtype[len(leaves) % len(dtype)]
        tensor = layout(array, own if is_floating else None, place).detach()
        if is_floating:
            tensor.requires_grad = needs(len(leaves))
            leaves.append(tensor)
        return tensor

    given = samples.convert(args, make)
    rng = np.random.default_rng(1)
    with opwright.no_fallback():
        outputs = flat(op(*given))
    roots, wanted = ([each for each in group if each.requires_grad] for group in (outputs, leaves))
    seeds = [as_is(np.asarray(rng.uniform(-1, 1, y.shape)), y.dtype, place) for y in roots]
    with warnings.catch_warnings():
        # Autograd copies a gradient that is the seed itself, with a standard op.
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "cast: no kernel")
        gradients = opwright.grad(roots, wanted, seeds, allow_unused=True) if roots else ()
    found = [*outputs, *gradients]
    assert all(each is None or each.place == place for each in found)
    return [each if each is None else each.detach().to("cpu") for each in found]


def compare(op, args, dtype="float32", layout=as_is, needs=lambda _: True, place="cuda"):
    try:
        expected = results_on("cpu", op, args, dtype, layout, needs)
    except (ValueError, IndexError) as error:
        with pytest.raises(type(error)):
            results_on(place, op, args, dtype, layout, needs)
        return None
    found = results_on(place, op, args, dtype, layout, needs)
    dtypes = [dtype] if isinstance(dtype, str) else dtype
    for number, (got, want) in enumerate(zip(found, expected, strict=True)):
        assert (got is None) == (want is None)
        if want is None:
            continue
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        a, b = (
            ops.cast(each, "float64" if each.dtype.is_floating else each.dtype).numpy()
            for each in (got, want)
        )
        if not want.dtype.is_floating:
            np.testing.assert_array_equal(a, b)
            continue
        tolerance = max(TOLERANCE[each] for each in (*dtypes, want.dtype.name))
        scale = np.abs(b[np.isfinite(b)]).max(initial=0.01)
        np.testing.assert_allclose(
            a, b, 0, tolerance * scale, err_msg=f"{op.__name__}, result {number}"
        )
    return found
