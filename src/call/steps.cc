#include "opwright/detail/steps.h"

#include <algorithm>
#include <cmath>

#include "call/list_writes.h"
#include "call/primitives.h"
#include "core/tensor_memory.h"
#include "opwright/detail/formula_arguments.h"

namespace opwright::detail::steps {
namespace {

constexpr uint64_t kLongestList = 1 << 24;

void expect_divisor(double divisor) {
  if (divisor == 0) throw ValueError("division by zero");
}

void expect_members(const IntArray& items, const char* function) {
  if (items.empty()) throw ValueError(function, " of an empty list");
}

}  // namespace

void throw_overflow() { throw ValueError("an integer does not fit in 64 bits"); }

void expect_short(uint64_t length) {
  if (length > kLongestList) throw ValueError("a list would be longer than ", kLongestList);
}

double divide(double a, double b) {
  expect_divisor(b);
  return a / b;
}

double power(double a, double b) {
  if (b < 0) expect_divisor(a);
  if (a < 0 && std::isfinite(b) && b != std::trunc(b)) {
    throw ValueError(a, " to the power ", b, " is not a real number");
  }
  return std::pow(a, b);
}

int64_t whole_power(int64_t a, int64_t b) {
  if (b < 0)
    throw ValueError(a, " to the power ", b, " is not an integer; write the base as a float");
  if (b == 0) return 1;
  const int64_t root = whole_power(a, b / 2);
  return multiply(multiply(root, root), b % 2 ? a : 1);
}

int64_t floor_divide(int64_t a, int64_t b) {
  expect_divisor(b);
  if (b == -1) return multiply(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

int64_t remainder(int64_t a, int64_t b) {
  expect_divisor(b);
  const int64_t rest = b == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

int64_t truncate(Scalar given) {
  if (!given.is_floating()) return whole(given);
  const double number = real(given);
  if (!(number >= -0x1p63 && number < 0x1p63)) throw ValueError(number, " is not a 64-bit integer");
  return static_cast<int64_t>(number);
}

IntArray range(int64_t start, int64_t end, int64_t step) {
  if (step == 0) throw ValueError("a range's step cannot be zero");
  const int64_t count = max(multiply(-1, floor_divide(subtract(start, end), step)), 0);
  expect_short(count);
  IntArray items(count);
  for (int64_t i = 0; i < count; ++i) items[i] = start + i * step;
  return items;
}

int64_t sum(const IntArray& items) {
  int64_t total = 0;
  for (const int64_t item : items) total = add(total, item);
  return total;
}

int64_t prod(const IntArray& items) {
  if (contains(items, 0)) return 0;
  int64_t total = 1;
  for (const int64_t item : items) total = multiply(total, item);
  return total;
}

int64_t min(const IntArray& items) {
  expect_members(items, "min");
  return *std::min_element(items.begin(), items.end());
}

int64_t max(const IntArray& items) {
  expect_members(items, "max");
  return *std::max_element(items.begin(), items.end());
}

bool contains(const IntArray& items, int64_t item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

bool all(const std::vector<bool>& truths) {
  return !std::count(truths.begin(), truths.end(), false);
}
bool any(const std::vector<bool>& truths) { return std::count(truths.begin(), truths.end(), true); }

Tensor present(const Tensor& tensor, const char* member) {
  if (!tensor) throw TypeError("a tensor that is None has no ", member);
  return tensor;
}

std::string shown(Scalar number) {
  if (number.is_bool()) return whole(number) ? "True" : "False";
  return number.is_floating() ? join(real(number)) : join(whole(number));
}

void expect_output(const char* name, TensorArgument output) {
  for (size_t i = 0; i < output.size(); ++i) {
    if (!output[i]) throw TypeError("its output ", name, " would be None, but is not optional");
  }
}

void expect_length(const char* name, const TensorList& output, size_t length) {
  if (output.size() != length) {
    throw ValueError("its output ", name, " must have ", length, " members, not ", output.size());
  }
}

TensorList detached(const TensorList& tensors) {
  return each<TensorList>(tensors, [](const Tensor& tensor) { return tensor.detach(); });
}

Tensor copied(const Tensor& tensor) { return tensor ? primitives.copy(tensor) : tensor; }

TensorList copied(const TensorList& tensors) {
  return each<TensorList>(tensors, [](const Tensor& tensor) { return copied(tensor); });
}

Tensor packed(const Tensor& tensor) {
  const bool is_strided = tensor && tensor.layout() == Layout::dense && !tensor.is_contiguous();
  return is_strided ? primitives.copy(tensor) : tensor;
}

TensorList packed(const TensorList& tensors) {
  return each<TensorList>(tensors, [](const Tensor& tensor) { return packed(tensor); });
}

Tensor apart_from(std::initializer_list<TensorArgument> others, const Tensor& tensor) {
  for (const TensorArgument& argument : others) {
    for (const Tensor& other : argument) {
      if (tensor && other && (same_tensor(tensor, other) || shares_memory(tensor, other))) {
        return copied(tensor);
      }
    }
  }
  return packed(tensor);
}

TensorList apart_from(std::initializer_list<TensorArgument> others, const TensorList& tensors) {
  TensorList results;
  for (const Tensor& tensor : tensors) {
    results.push_back(apart_from({results}, apart_from(others, tensor)));
  }
  return results;
}

bool any_wanted(const TensorPointers& pointers) {
  return std::any_of(pointers.begin(), pointers.end(), [](Tensor* each) { return each; });
}

DType unrounded(Scalar number, DType dtype) {
  if (!is_floating(dtype) || dtype == DType::float64) return DType::undefined;
  const double size = std::fabs(real(number));
  if (is_beyond_float(size)) return DType::float64;
  // Both 16-bit floats hold these, so the usual numbers need no conversions.
  const bool is_exact = std::isinf(size) || (size <= 128 && 2 * size == std::trunc(2 * size));
  return is_16bit(dtype) && !is_exact ? DType::float32 : DType::undefined;
}

Tensor full_for(const Tensor& like, Scalar number, DType dtype) {
  return primitives.full({}, number, dtype, like.place());
}

Tensor narrowed(const Tensor& result, DType from, DType to) {
  return result && result.dtype() == from ? primitives.cast(result, to) : result;
}

void overwrite(const Op& op, std::initializer_list<TensorArgument> inputs,
               std::initializer_list<Write> writes) {
  if (writes_several(op)) apart_from_writes(op, {inputs.begin(), inputs.size()});
  TensorList targets, results;
  for (const auto& [name, target, result] : writes) {
    if (target.size() != result.size()) {
      throw ValueError(result.size(), " results cannot be written to the ", target.size(), " of ",
                       name);
    }
    for (size_t i = 0; i < target.size(); ++i) {
      if (!target[i] || same_tensor(target[i], result[i])) continue;
      const Tensor made = present(result[i], "elements to write");
      if (made.shape() != target[i].shape() || made.dtype() != target[i].dtype()) {
        throw ValueError("a result of shape ", made.shape(), " and dtype ", made.dtype(),
                         " cannot be written to ", name, ", which has ", target[i].shape(), " and ",
                         target[i].dtype());
      }
      expect_writable(name, target[i]);
      targets.push_back(target[i]);
      results.push_back(made);
    }
  }
  for (size_t i = 0; i < targets.size(); ++i) primitives.overwrite(targets[i], results[i]);
}

}  // namespace opwright::detail::steps
