// Tensors of any floating dtype, worked on in float or double one block at a time.
#pragma once

#include "ops/common/lanes.h"
#include "ops/common/op.h"
#include "opwright/convert.h"

namespace opwright::optimizers {

// Every operand's block stays in the first-level cache. Threads take whole blocks, so that their
// number changes no bit.
inline constexpr int64_t kBlock = 512;

// What elements of type T are computed in.
template <typename T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

// Calls run(T()) with the element type of a floating dtype.
template <typename Run>
auto with_float_type(DType dtype, const Run& run) {
  if (dtype == DType::float16) return run(float16());
  if (dtype == DType::bfloat16) return run(bfloat16());
  return dtype == DType::float32 ? run(float()) : run(double());
}

// Calls run(T()) with the type that a floating dtype is computed in.
template <typename Run>
void with_real_type(DType dtype, const Run& run) {
  dtype == DType::float64 ? run(double()) : run(float());
}

// Calls body(i) for each element of a block. Prefetching the next block would only slow it down.
template <typename Body>
[[gnu::always_inline]] inline void sweep_block(int64_t count, const Body& body) {
  OPWRIGHT_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) body(i);
}

template <typename From, typename To>
void convert_block(const From* from, int64_t count, To* to) {
  vectorized([=] { sweep_block(count, [&](int64_t i) { to[i] = convert<To>(from[i]); }); });
}

// The elements of a contiguous tensor, or the values of a sparse one. It does not own them.
class Floats {
 public:
  Floats() = default;
  explicit Floats(const Tensor& tensor) : dtype_(tensor.dtype()) {
    if (!tensor) return;
    Tensor dense = tensor.pattern() ? tensor.values() : tensor;
    count_ = dense.numel();
    data_ =
        with_float_type(dtype_, [&](auto zero) -> void* { return dense.data<decltype(zero)>(); });
  }

  explicit operator bool() const { return dtype_ != DType::undefined; }
  DType dtype() const { return dtype_; }
  int64_t count() const { return count_; }

  template <typename T>
  void copy(int64_t first, int64_t count, T* to) const {
    with_float_type(dtype_,
                    [&](auto zero) { convert_block(at<decltype(zero)>(first), count, to); });
  }

  // The elements themselves if they are of type T, else their copy in `buffer`.
  template <typename T>
  T* read(int64_t first, int64_t count, T* buffer) const {
    if (dtype_ == dtype_of<T>) return at<T>(first);
    copy(first, count, buffer);
    return buffer;
  }

  // Does nothing if `from` is the elements themselves.
  template <typename T>
  void write(int64_t first, int64_t count, const T* from) const {
    with_float_type(dtype_, [&](auto zero) {
      auto* to = at<decltype(zero)>(first);
      if (static_cast<const void*>(to) != from) convert_block(from, count, to);
    });
  }

 private:
  template <typename T>
  T* at(int64_t position) const {
    return static_cast<T*>(data_) + position;
  }

  void* data_ = nullptr;
  int64_t count_ = 0;
  DType dtype_ = DType::undefined;
};

// Of a tensor with one element. Unlike item(), it makes no tensor on the way.
inline double number_in(const Tensor& tensor) {
  if (!is_floating(tensor.dtype())) return tensor.item().to<double>();
  return with_float_type(
      tensor.dtype(), [&](auto zero) { return convert<double>(*tensor.data<decltype(zero)>()); });
}

inline bool is_raised(const Tensor& flag) { return flag && flag.item().to<bool>(); }

constexpr int64_t blocks_in(int64_t count) { return (count + kBlock - 1) / kBlock; }

// Calls body(member, block) in parallel. The members are laid end to end, so that threads share
// many small ones as well as one that is large.
template <typename Member, typename Body>
void for_each_block_of(const std::vector<Member>& members, const Body& body) {
  std::vector<int64_t> starts{0};
  for (const Member& each : members) starts.push_back(starts.back() + blocks_in(each.count()));
  parallel_for(starts.back(), grain_for(kBlock), [&](int64_t begin, int64_t end) {
    size_t member = std::upper_bound(starts.begin(), starts.end(), begin) - starts.begin() - 1;
    for (int64_t block = begin; block < end; ++block) {
      while (block == starts[member + 1]) ++member;
      body(members[member], block - starts[member]);
    }
  });
}

}  // namespace opwright::optimizers
