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
#include "opwright/errors.h"
#include "opwright/parallel.h"
#include "opwright/vectorized.h"

namespace opwright {
namespace {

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
void call_blas(int64_t m, int64_t n, int64_t k, T alpha, Matrix<T> a, Matrix<T> b, T beta, T* c,
               int64_t c_row_stride) {
  const auto order = [](const Matrix<T>& x) { return x.transposed ? CblasTrans : CblasNoTrans; };
  const auto run = [&](auto routine) {
    const BlasTicket ticket;
    routine(CblasRowMajor, order(a), order(b), m, n, k, alpha, a.data, a.row_stride, b.data,
            b.row_stride, beta, c, c_row_stride);
  };
  if constexpr (std::is_same_v<T, float>) {
    run(scipy_cblas_sgemm);
  } else {
    run(scipy_cblas_dgemm);
  }
}

// Chosen for the whole product, so that every thread's share is rounded alike.
template <typename T>
auto routine_for([[maybe_unused]] int64_t m, [[maybe_unused]] int64_t n, [[maybe_unused]] int64_t k,
                 [[maybe_unused]] T alpha, [[maybe_unused]] Matrix<T> a) {
#if defined(__x86_64__)
  if constexpr (std::is_same_v<T, float>) {
    static const bool gains = detail::widest_vector_level == detail::VectorLevel::avx512 &&
                              (__builtin_cpu_is("intel") || blas_uses_avx2());
    // OpenBLAS has routines of its own for small products and vectors, ignores the operands when
    // alpha is zero, and is quicker at transposing a, which matters if few columns use it.
    const bool large = m * n > 2 * kProductsPerThread / k && std::min(m, n) > 1;
    if (gains && large && alpha != 0 && !(a.transposed && n < 32)) return &detail::packed_gemm;
  }
#endif
  return &call_blas<T>;
}

}  // namespace

template <typename T>
void gemm(int64_t m, int64_t n, int64_t k, T alpha, Matrix<T> a, Matrix<T> b, T beta, T* c,
          int64_t c_row_stride) {
  if (m == 0 || n == 0) return;
  if (k == 0) {
    for (T* row = c; row != c + m * c_row_stride; row += c_row_stride) {
      std::transform(row, row + n, row, [=](const T& old) { return beta == 0 ? 0 : beta * old; });
    }
    return;
  }
  if (try_small_gemm<T>({m, n, k, alpha, a, b, beta, c, c_row_stride})) return;
  if (std::is_same_v<T, float> && k > detail::longest_whole_product(m, n)) {
    return detail::gemm_by_halves(m, n, k, alpha, a, b, beta, c, c_row_stride);
  }
  if (std::max({m, n, k, a.row_stride, b.row_stride, c_row_stride}) > INT_MAX) {
    throw ValueError("a matrix product supports sizes up to ", INT_MAX, ", but has ", Shape{m, k},
                     " by ", Shape{k, n});
  }
  const int64_t grain = std::max<int64_t>(8, kProductsPerThread / (std::min(m, n) * k));
  const auto multiply = routine_for(m, n, k, alpha, a);
  parallel_for(std::max(m, n), grain, [&](int64_t begin, int64_t end) {
    if (m >= n) {
      Matrix<T> rows = a;
      rows.data += begin * (a.transposed ? 1 : a.row_stride);
      multiply(end - begin, n, k, alpha, rows, b, beta, c + begin * c_row_stride, c_row_stride);
    } else {
      Matrix<T> columns = b;
      columns.data += begin * (b.transposed ? b.row_stride : 1);
      multiply(m, end - begin, k, alpha, a, columns, beta, c + begin, c_row_stride);
    }
  });
}

template void gemm(int64_t, int64_t, int64_t, float, Matrix<float>, Matrix<float>, float, float*,
                   int64_t);
template void gemm(int64_t, int64_t, int64_t, double, Matrix<double>, Matrix<double>, double,
                   double*, int64_t);

}  // namespace opwright
