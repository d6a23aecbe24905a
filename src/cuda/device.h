// The places "cuda" and "cuda:N": their streams, their memory and their errors.
#pragma once

#include <mutex>
#include <unordered_map>

#include "core/backends.h"
#include "opwright/detail/cuda/runtime.h"

namespace opwright::detail::cuda {

// There is one as soon as there is a place.
const Driver& driver();

// Memory that somebody else frees.
struct Loan {
  void* data = nullptr;
  void* owner = nullptr;
  void (*release)(void* owner) = nullptr;
};

// While one lives, its thread's work on one device uses a framework's stream and memory.
class Lender {
 public:
  Lender(Place place, Stream stream);
  Lender(const Lender&) = delete;

  // Null unless there is one for this place.
  static Lender* of(Place place);

  Stream stream() const { return stream_; }
  // Its data is null if there is no more.
  virtual Loan lend(size_t bytes) = 0;

 protected:
  ~Lender();

 private:
  const Place place_;
  const Stream stream_;
  Lender* const before_;
};

class Device final : public Backend {
 public:
  explicit Device(int number) : number_(number) {}

  static Device& of(Place place);

  int number() const { return number_; }
  // That of this thread's call.
  Stream stream();
  Fault* fault_record();
  // Throws for a bad index that a kernel has met since the last time.
  void throw_fault();
  // Another library's streams may be using this memory when we let go of it.
  void note_exported(const void* data);
  // Waits for our own stream, and leaves any error for later.
  void finish_work() noexcept;
  // Waits, so as to throw for a bad index now, unless the stream is a framework's.
  void expect_indices();

  // For reading what other streams have written where nothing may throw. It waits for them all,
  // and while it lives, a bad index is left for a later call to report.
  struct Quiet {
    explicit Quiet(Place place);
    Quiet(const Quiet&) = delete;
    ~Quiet();
  };

  void* allocate(size_t bytes) override;
  void deallocate(void* data, size_t bytes) noexcept override;
  void copy_from_cpu(void* target, const void* source, size_t bytes) override;
  void copy_to_cpu(void* target, const void* source, size_t bytes) override;
  void copy_within(void* target, const void* source, size_t bytes) override;
  bool convert(const Tensor& source, Tensor* target) override;
  bool sum_to(const Tensor& source, Tensor* target) override;
  bool is_surely_finite(const Tensor& tensor) override;
  void synchronize() override;

 private:
  struct Block {
    Stream stream;
    Loan loan;
    bool is_exported = false;
  };

  Place place() const { return cuda_place(number_); }

  const int number_;
  std::mutex mutex_;
  Stream own_stream_ = nullptr;
  Fault* fault_ = nullptr;
  std::unordered_map<const void*, Block> blocks_;
};

// Makes a device current.
class Current {
 public:
  explicit Current(int number);
  Current(const Current&) = delete;
  ~Current();

 private:
  const int number_;
  int before_;
};

}  // namespace opwright::detail::cuda
