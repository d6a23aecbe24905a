// What composite ops are written with. Numbers and lists behave as Python's, or throw.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "opwright/detail/op.h"
#include "opwright/tensor.h"

namespace opwright::detail::steps {

[[noreturn]] void throw_overflow();
// Throws for a list that no shape or set of tensors could need, before it fills the memory.
void expect_short(uint64_t length);

inline double real(Scalar number) { return number.to<double>(); }
inline int64_t whole(Scalar number) { return number.to<int64_t>(); }

// Each comes in three: for integers, for floats, and for a Scalar, which may hold either.
#define OPWRIGHT_DETAIL_ARITHMETIC(name, symbol, checked)                       \
  template <typename T, std::enable_if_t<std::is_floating_point_v<T>, int> = 0> \
  T name(T a, T b) {                                                            \
    return a symbol b;                                                          \
  }                                                                             \
  inline int64_t name(int64_t a, int64_t b) {                                   \
    int64_t result;                                                             \
    if (checked(a, b, &result)) throw_overflow();                               \
    return result;                                                              \
  }                                                                             \
  inline Scalar name(Scalar a, Scalar b) {                                      \
    if (a.is_floating() || b.is_floating()) return real(a) symbol real(b);      \
    return name(whole(a), whole(b));                                            \
  }

OPWRIGHT_DETAIL_ARITHMETIC(add, +, __builtin_add_overflow)
OPWRIGHT_DETAIL_ARITHMETIC(subtract, -, __builtin_sub_overflow)
OPWRIGHT_DETAIL_ARITHMETIC(multiply, *, __builtin_mul_overflow)

#undef OPWRIGHT_DETAIL_ARITHMETIC

double divide(double a, double b);
double power(double a, double b);
int64_t whole_power(int64_t a, int64_t b);
int64_t floor_divide(int64_t a, int64_t b);
int64_t remainder(int64_t a, int64_t b);
int64_t truncate(Scalar number);
inline int64_t floor(Scalar x) {
  return x.is_floating() ? truncate(__builtin_floor(real(x))) : whole(x);
}
inline int64_t ceil(Scalar x) {
  return x.is_floating() ? truncate(__builtin_ceil(real(x))) : whole(x);
}

template <typename A, typename B>
auto min(A a, B b) -> std::conditional_t<std::is_integral_v<A>, int64_t, A> {
  if constexpr (std::is_same_v<A, Scalar>) {
    return real(b) < real(a) ? b : a;
  } else {
    return b < a ? b : a;
  }
}
template <typename A, typename B>
auto max(A a, B b) -> std::conditional_t<std::is_integral_v<A>, int64_t, A> {
  if constexpr (std::is_same_v<A, Scalar>) {
    return real(b) > real(a) ? b : a;
  } else {
    return b > a ? b : a;
  }
}
template <typename T>
auto abs(T number) -> std::conditional_t<std::is_integral_v<T>, int64_t, T> {
  using Result = decltype(steps::abs(number));
  return __builtin_signbit(real(number)) ? multiply(Result(-1), Result(number)) : Result(number);
}

using opwright::is_floating;
using opwright::normalize_axis;
using opwright::promote;
IntArray range(int64_t start, int64_t end, int64_t step = 1);
inline IntArray range(int64_t end) { return range(0, end); }
int64_t sum(const IntArray& items);
int64_t prod(const IntArray& items);
int64_t min(const IntArray& items);
int64_t max(const IntArray& items);
bool contains(const IntArray& items, int64_t item);
bool all(const std::vector<bool>& truths);
bool any(const std::vector<bool>& truths);

template <typename List>
int64_t length(const List& items) {
  return static_cast<int64_t>(items.size());
}

template <typename List>
typename List::value_type at(const List& items, int64_t index) {
  const int64_t count = length(items);
  if (index < -count || index >= count) {
    throw IndexError("index ", index, " is out of range for a list of length ", count);
  }
  return items[index < 0 ? index + count : index];
}

template <typename List>
List slice(const List& items, int64_t start, int64_t end) {
  const int64_t count = length(items);
  const auto place = [&](int64_t at) { return at < 0 ? max(at + count, 0) : min(at, count); };
  return List(items.begin() + place(start), items.begin() + max(place(start), place(end)));
}

template <typename List, typename... Lists>
List joined(List first, const Lists&... others) {
  [[maybe_unused]] const auto append = [&](const List& items) {
    for (const auto& item : items) first.push_back(item);
  };
  (append(others), ...);
  return first;
}

template <typename List>
List repeated(const List& items, int64_t count) {
  List result;
  if (items.empty() || count <= 0) return result;
  expect_short(multiply(length(items), count));
  while (count--) result = joined(std::move(result), items);
  return result;
}

// A comprehension.
template <typename Result, typename List, typename Member, typename... Test>
Result each(const List& items, Member member, Test... test) {
  Result result;
  for (const auto& item : items) {
    if ((test(item) && ...)) result.push_back(member(item));
  }
  return result;
}

// These stop at the first member that decides.
template <typename List, typename Member, typename... Test>
bool any_of(const List& items, Member member, Test... test) {
  for (const auto& item : items) {
    if ((test(item) && ...) && member(item)) return true;
  }
  return false;
}
template <typename List, typename Member, typename... Test>
bool all_of(const List& items, Member member, Test... test) {
  return !steps::any_of(items, [&](const auto& item) { return !member(item); }, test...);
}

template <typename List, size_t... Index>
auto as_tuple(const List& items, std::index_sequence<Index...>) {
  return std::make_tuple(typename List::value_type(items[Index])...);
}
template <size_t Count, typename List>
auto unpacked(const List& items) {
  if (items.size() != Count)
    throw ValueError("expected ", Count, " values, but got ", items.size());
  return as_tuple(items, std::make_index_sequence<Count>());
}

inline bool is_none(const Tensor& tensor) { return !tensor; }
inline bool is_none(const TensorList& tensors) { return tensors.empty(); }
Tensor present(const Tensor& tensor, const char* member);
std::string shown(Scalar number);

void expect_output(const char* name, TensorArgument output);
void expect_length(const char* name, const TensorList& output, size_t length);
inline Tensor detached(const Tensor& tensor) { return tensor ? tensor.detach() : tensor; }
TensorList detached(const TensorList& tensors);
Tensor copied(const Tensor& tensor);
TensorList copied(const TensorList& tensors);
// Copies only what is not contiguous, as a kernel's result would be.
Tensor packed(const Tensor& tensor);
TensorList packed(const TensorList& tensors);
// The same, and copies what shares memory with the others. For steps that are written by hand.
Tensor apart_from(std::initializer_list<TensorArgument> others, const Tensor& tensor);
TensorList apart_from(std::initializer_list<TensorArgument> others, const TensorList& tensors);
bool any_wanted(const TensorPointers& pointers);

// The wider dtype in which a number must meet floats so as not to be rounded first, if any.
DType unrounded(Scalar number, DType dtype);
Tensor full_for(const Tensor& like, Scalar number, DType dtype);
Tensor narrowed(const Tensor& result, DType from, DType to);
template <typename... Results>
auto narrowed(const std::tuple<Results...>& results, DType from, DType to) {
  return std::apply([&](auto&... each) { return std::tuple(narrowed(each, from, to)...); },
                    results);
}

// Calls an elementwise op with numbers for some tensors. They meet the widest of the others.
// Its callers include operators.h, for `constant`.
template <typename Result, typename... Parameters, typename... Arguments>
Result with_numbers(Result (&op)(Parameters...), const Arguments&... arguments) {
  Tensor widest;
  const auto consider = [&](const auto& each) {
    if constexpr (std::is_same_v<decltype(each), const Tensor&>) {
      if (each && (!widest || promote(widest.dtype(), each.dtype()) != widest.dtype()))
        widest = each;
    }
  };
  (consider(arguments), ...);
  DType met = DType::undefined;
  const auto given = [&](auto takes_tensor, const auto& each) {
    if constexpr (takes_tensor && std::is_same_v<decltype(each), const Scalar&>) {
      const DType wide = unrounded(each, present(widest, "dtype").dtype());
      met = promote(met, wide);
      return wide == DType::undefined ? constant(each, widest) : full_for(widest, each, wide);
    } else {
      return each;
    }
  };
  const Result result = op(given(std::is_same<Parameters, const Tensor&>(), arguments)...);
  return narrowed(result, met, widest.dtype());
}

struct Write {
  const char* name;
  TensorArgument target, result;
};
// Writes nothing unless every result fits.
void overwrite(const Op& op, std::initializer_list<TensorArgument> inputs,
               std::initializer_list<Write> writes);

}  // namespace opwright::detail::steps
