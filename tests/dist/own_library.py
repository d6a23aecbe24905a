"""A user's ops. They are built before the job starts, so that its ranks find them in the cache."""

import opwright
from plugin.projects import formula_op, kernel, kernel_op


def _with_rule(entry, rule):
    return entry.replace("    param :", f"    spmd_rule : {rule}\n    param :")


_AUTO = "  backward : auto\n"
YAML = "".join(
    [
        formula_op("blend", "x * tanh(y)", "Tensor x, Tensor y") + _AUTO,
        formula_op("triple", "3 * x") + _AUTO + "  infer_meta :\n    spmd_rule : TripleRule\n",
        _with_rule(kernel_op("cube"), "CubeRule"),
    ]
)


YAML += """
- op : layer
  args : (Tensor x, Tensor w)
  output : Tensor(out)
  composite : tanh(matmul(x, w))
  backward : auto

- op : noisy
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    spmd_rule : NoisyRule
  kernel :
    func : noisy
  dtypes : [float64]

- op : process_id
  args : (Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
  kernel :
    func : process_id
  dtypes : [float64]

- op : first_rows
  args : (Tensor like, Tensor x)
  output : Tensor(out)
  infer_meta :
    func : UnchangedInferMeta
    param : [like]
  kernel :
    func : first_rows
    data_type : x
  dtypes : [float64]
  strided : true
  view : (x -> out)
"""
KERNELS = """
#include <unistd.h>

#include <algorithm>

#include "myops/declarations.h"
#include "opwright/random.h"

namespace myops::kernels {

template <typename T>
void noisy(const Context&, const Tensor& x, Tensor* out) {
  RandomStream::next().uniform(0, x.numel(), out->data<T>());
}
OPWRIGHT_INSTANTIATE(noisy);

template <typename T>
void process_id(const Context&, const Tensor& x, Tensor* out) {
  std::fill_n(out->data<T>(), x.numel(), getpid());
}
OPWRIGHT_INSTANTIATE(process_id);

template <typename T>
void first_rows(const Context&, const Tensor& like, const Tensor& x, Tensor* out) {
  *out = x.as_strided(like.shape(), x.strides());
}
OPWRIGHT_INSTANTIATE(first_rows);

}  // namespace myops::kernels
"""


def load():
    return opwright.load(YAML, [kernel("cube", "v * v * v"), KERNELS])
