#include "opwright/detail/steps.h"

#include <algorithm>
#include <cmath>

#include "call/primitives.h"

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

}  // namespace opwright::detail::steps
