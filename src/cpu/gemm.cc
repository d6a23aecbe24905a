// OpenBLAS runs on one thread and we split the work, as two live thread pools fight each other.
#include "opwright/gemm.h"

#include <cblas.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>
#include <string_view>
#include <thread>
#include <type_traits>

#include "cpu/long_gemm.h"
#include "cpu/packed_gemm.h"
#include "cpu/small_gemm.h"
#include "cpu/thin_gemm.h"
#include "opwright/errors.h"
#include "opwright/parallel.h"
#include "opwright/vectorized.h"

namespace opwright {
namespace {

using detail::for_each_part, detail::Product, detail::Scratch;

[[maybe_unused]] const bool single_threaded = (scipy_openblas_set_num_threads(1), true);

constexpr int64_t kProductsPerThread = 1 << 19;

// Admits one call to OpenBLAS. It has buffers for only so many at once, and a child that is forked
// during one may inherit a lock that nobody will release.
class BlasTicket {
 public:
  BlasTicket() {
    for (int calls = taken_.load(std::memory_order_relaxed);;) {
      if (calls >= kMostCalls) {
        wait_a_little();
        calls = taken_;
      } else if (taken_.compare_exchange_weak(calls, calls + 1)) {
        return;
      }
    }
  }
  BlasTicket(const BlasTicket&) = delete;
  ~BlasTicket() { --taken_; }

  static int guard_forks() {
    const auto wait_for_calls = [] {
      for (taken_ += kFork; taken_ % kFork != 0;) wait_a_little();
    };
    return pthread_atfork(wait_for_calls, [] { taken_ -= kFork; }, [] { taken_ = 0; });
  }

 private:
  static void wait_a_little() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

  // A few less than its 128 buffers, as its own pool of threads holds some.
  static constexpr int kMostCalls = 120;
  static constexpr int kFork = 1024;
  static inline std::atomic<int> taken_{0};
};

[[maybe_unused]] const int fork_handler = BlasTicket::guard_forks();

[[maybe_unused]] bool blas_uses_avx2() {
  return std::string_view(scipy_openblas_get_corename()) == "Haswell";
}

template <typename T>
bool try_small_gemm([[maybe_unused]] const detail::SmallGemm<T>& product) {
#if defined(__x86_64__)
  using detail::VectorLevel;
  static const bool gains =
      detail::widest_vector_level == VectorLevel::avx2 ||
      (detail::widest_vector_level == VectorLevel::avx512 && blas_uses_avx2());
  if (gains && product.suits() && product.m * product.n * product.k < 2 * kProductsPerThread) {
    detail::run_avx2(product);
    return true;
  }
#endif
  return false;
}

template <typename T>
void call_blas(const Product<T>& p) {
  if (std::max({p.m, p.n, p.k, p.a.row_stride, p.b.row_stride, p.c_row_stride}) > INT_MAX) {
    throw ValueError("a matrix product supports sizes up to ", INT_MAX, ", but has ",
                     Shape{p.m, p.k}, " by ", Shape{p.k, p.n});
  }
  const auto order = [](const Matrix<T>& x) { return x.transposed ? CblasTrans : CblasNoTrans; };
  const auto run = [&](auto routine) {
    const BlasTicket ticket;
    routine(CblasRowMajor, order(p.a), order(p.b), p.m, p.n, p.k, p.alpha, p.a.data, p.a.row_stride,
            p.b.data, p.b.row_stride, p.beta, p.c, p.c_row_stride);
  };
  if constexpr (std::is_same_v<T, float>) {
    run(scipy_cblas_sgemm);
  } else {
    run(scipy_cblas_dgemm);
  }
}

template <typename T>
Matrix<float> widened_copy(Matrix<T> x, int64_t rows, int64_t columns, float* room) {
  if (x.transposed) std::swap(rows, columns);
  for (int64_t row = 0; row < rows; ++row) {
    widen(x.data + row * x.row_stride, columns, room + row * columns);
  }
  return {room, columns, x.transposed};
}

// A 16-bit product through the routines for float, a panel of each operand at a time.
template <typename T>
void widen_panels(const Product<T>& whole) {
  constexpr int64_t kRows = 512, kColumns = 768, kDepth = 256;
  const detail::OnThisThread alone;
  const Scratch<float> left(std::min(whole.m, kRows) * std::min(whole.k, kDepth));
  const Scratch<float> right(std::min(whole.n, kColumns) * std::min(whole.k, kDepth));
  for_each_part(whole.n, kColumns, 16, [&](int64_t column, int64_t columns) {
    for_each_part(whole.k, kDepth, 16, [&](int64_t first, int64_t depth) {
      const Matrix<float> b = widened_copy(whole.b.from(first, column), depth, columns, right.data);
      for_each_part(whole.m, kRows, 16, [&](int64_t row, int64_t rows) {
        const Product<T> p = whole.part(row, column, rows, columns).terms(first, depth);
        gemm<float>(rows, columns, depth, p.alpha, widened_copy(p.a, rows, depth, left.data), b,
                    p.beta, p.c, p.c_row_stride);
      });
    });
  });
}

// Chosen for the whole product, so that every thread's share is rounded alike.
template <typename T>
auto routine_for(const Product<T>& p) {
  constexpr bool kIsWide = std::is_floating_point_v<T>;
  if (detail::is_thin(p)) return &detail::thin_gemm<T>;
#if defined(__x86_64__)
  if constexpr (!std::is_same_v<T, double>) {
    // OpenBLAS has routines of its own for small products, and is quicker at transposing a, which
    // matters if few columns use it.
    const bool large = p.m * p.n > 2 * kProductsPerThread / p.k && std::min(p.m, p.n) > 1;
    const bool gains = !kIsWide || (large && !(p.a.transposed && p.n < 32));
    if (gains && detail::widest_vector_level == detail::VectorLevel::avx512) {
      return &detail::packed_gemm<T>;
    }
  }
#endif
  if constexpr (kIsWide) {
    return &call_blas<T>;
  } else {
    return &widen_panels<T>;
  }
}

// Calls body(row, column, rows, columns) on each thread's share of a product's result.
template <typename Body>
void share_result(int64_t m, int64_t n, int64_t k, const Body& body) {
  const int64_t length = std::max(m, n);
  const int64_t unit = length >= 512 ? 16 : 8;
  const int64_t units = std::max<int64_t>(length / unit, 1);
  // With few rows, it is reading the other operand that takes the time.
  const int64_t work = unit * std::max<int64_t>(std::min(m, n), 4) * std::max<int64_t>(k, 4);
  parallel_for(units, kProductsPerThread / work + 1, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * unit;
    const int64_t count = (end == units ? length : end * unit) - first;
    m >= n ? body(first, 0, count, n) : body(0, first, m, count);
  });
}

template <typename T>
void multiply(const Product<T>& p) {
  using Sum = Widened<T>;
  if (p.m == 0 || p.n == 0) return;
  if (p.k == 0 || p.alpha == 0) {
    for (Sum* row = p.c; row != p.c + p.m * p.c_row_stride; row += p.c_row_stride) {
      std::transform(row, row + p.n, row,
                     [&](const Sum& old) { return p.beta == 0 ? 0 : p.beta * old; });
    }
    return;
  }
  bool has_running_sums = false;
  const auto routine = routine_for(p);
  if constexpr (std::is_floating_point_v<T>) {
    if (try_small_gemm<T>({p.m, p.n, p.k, p.alpha, p.a, p.b, p.beta, p.c, p.c_row_stride})) return;
    // BLAS has them for a small result.
    has_running_sums = routine != &detail::thin_gemm<T> && p.m <= 4096 / p.n;
  }
  const int64_t longest = has_running_sums ? detail::kLongestRunning : detail::kLongestInBlocks;
  share_result(p.m, p.n, p.k, [&](int64_t row, int64_t column, int64_t rows, int64_t columns) {
    const Product<T> share = p.part(row, column, rows, columns);
    if (std::is_same_v<T, double> || p.k <= longest) return routine(share);
    detail::for_each_block(rows, columns, p.k, [&](auto... block) {
      const detail::OnThisThread alone;
      detail::gemm_by_halves(share.part(block...), longest / 8, multiply<T>);
    });
  });
}

}  // namespace

template <typename T>
void gemm(int64_t m, int64_t n, int64_t k, T alpha, Matrix<T> a, Matrix<T> b, T beta, T* c,
          int64_t c_row_stride) {
  multiply<T>({m, n, k, alpha, a, b, beta, c, c_row_stride});
}

template <typename T, typename Result, typename>
void gemm(int64_t m, int64_t n, int64_t k, float alpha, Matrix<T> a, Matrix<T> b, float beta,
          Result* c, int64_t c_row_stride) {
  if constexpr (std::is_same_v<Result, float>) {
    multiply<T>({m, n, k, alpha, a, b, beta, c, c_row_stride});
  } else {
    for_each_result_block<float>(m, n, k, [&](const ResultBlock<float>& block) {
      const auto [row, column, rows, columns, sums] = block;
      T* const corner = c + row * c_row_stride + column;
      if (beta != 0) widened_copy<T>({corner, c_row_stride}, rows, columns, sums);
      multiply<T>(
          {rows, columns, k, alpha, a.from(row, 0), b.from(0, column), beta, sums, columns});
      if (columns == c_row_stride) return narrow(sums, rows * columns, corner);
      for (int64_t i = 0; i < rows; ++i) {
        // The CPU does not foresee the jump from row to row.
        const T* ahead = corner + std::min(i + 2, rows - 1) * c_row_stride;
        for (int64_t j = 0; j < std::min<int64_t>(columns, 1024); j += 32)
          __builtin_prefetch(ahead + j, 1);
        narrow(sums + i * columns, columns, corner + i * c_row_stride);
      }
    });
  }
}

template <typename Sum>
void for_each_result_block(int64_t m, int64_t n, int64_t k,
                           const std::function<void(const ResultBlock<Sum>&)>& body) {
  if (m == 0 || n == 0) return;
  share_result(m, n, k, [&](int64_t top, int64_t left, int64_t height, int64_t width) {
    const Scratch<Sum> sums(std::min(height * width, detail::most_block_size(k)));
    detail::for_each_block(height, width, k, [&](int64_t row, int64_t column, auto... size) {
      body({top + row, left + column, size..., sums.data});
    });
  });
}

#define OPWRIGHT_GEMM(T, Result)                                                                 \
  template void gemm<T>(int64_t, int64_t, int64_t, Widened<T>, Matrix<T>, Matrix<T>, Widened<T>, \
                        Result*, int64_t)
OPWRIGHT_GEMM(float, float);
OPWRIGHT_GEMM(double, double);
OPWRIGHT_GEMM(float16, float16);
OPWRIGHT_GEMM(float16, float);
OPWRIGHT_GEMM(bfloat16, bfloat16);
OPWRIGHT_GEMM(bfloat16, float);
template void for_each_result_block(int64_t, int64_t, int64_t,
                                    const std::function<void(const ResultBlock<float>&)>&);
template void for_each_result_block(int64_t, int64_t, int64_t,
                                    const std::function<void(const ResultBlock<double>&)>&);

}  // namespace opwright
