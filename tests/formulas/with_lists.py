"""One library of formulas over lists. Some have a twin, `NAME_one`, that takes single tensors."""

import random
from pathlib import Path

import opwright
from formulas.test_random_formulas import expression

EXAMPLES = Path(__file__).parents[2] / "examples" / "formulas" / "optimizers.yaml"
RANDOM = [f"random{seed}" for seed in (1, 5, 11)]

TWINNED = """
- op : blend@
  args : (Tensor[] x, Tensor[] y, Tensor w, Tensor[] bias, float a = 0.5)
  output : Tensor[](out){x.size()}
  formula : cast(x * w + a * sin(y) / sqrt(1 + x * x) + bias, x.dtype)
  optional : bias
  inplace : (x -> out)
  backward : auto

- op : bump@
  args : (Tensor[] x, Tensor[] y, Scalar by = 1)
  output : Tensor[](out)
  formula : x + y * by
  inplace : (x -> out)
  dtypes : int8, int64, float32
  backward : auto
""" + "".join(
    f"""
- op : {name}@
  args : (Tensor[] x, Tensor y, double a, bool flag)
  output : Tensor[](out)
  formula : {expression(random.Random(int(name.removeprefix("random"))), 3)[0]} + x * y
  dtypes : float64
  backward : auto
"""
    for name in RANDOM
)

OTHERS = """
- op : root
  args : (Tensor[] x, Tensor w)
  output : Tensor[](out), Tensor[](is_big)
  formula : {out: sqrt(x * w), is_big: x > 1}
  autocast : low
  backward : auto

- op : decay
  args : (Tensor[] x, Tensor[] trace, Tensor rate)
  output : Tensor[](out), Tensor[](new_trace)
  formula : {new_trace: trace + x, out: x - rate * new_trace}
  optional : trace
  inplace : (x -> out), (trace -> new_trace)
  backward : auto

- op : by_hand
  args : (Tensor[] x, Tensor w)
  output : Tensor[](out)
  formula : x * x * w
  dtypes : float64
  backward : by_hand_grad

- backward_op : by_hand_grad
  forward : by_hand
  args : (Tensor[] x, Tensor w, Tensor[] out_grad)
  output : Tensor[](x_grad), Tensor(w_grad)
  formula : {x_grad: 2 * x * w * out_grad, w_grad: x * x * out_grad}

- op : grow
  args : (Tensor[] x)
  output : Tensor[](out)
  formula : exp(x)
  dtypes : float64
  backward : grow_grad

- backward_op : grow_grad
  forward : grow
  args : (Tensor[] out, Tensor[] out_grad)
  output : Tensor[](x_grad)
  formula : out * out_grad
"""


def load():
    single = TWINNED.replace("@", "_one").replace("[]", "").replace("{x.size()}", "")
    text = EXAMPLES.read_text() + TWINNED.replace("@", "") + single + OTHERS
    return opwright.load(text, name="listed")
