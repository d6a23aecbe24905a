// A vector that keeps its first N elements inside itself, so that short ones never allocate.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <new>
#include <type_traits>
#include <utility>

namespace opwright::detail {

template <typename T, size_t N>
class SmallVector {
 public:
  using value_type = T;

  SmallVector() {}
  explicit SmallVector(size_t count) { resize(count); }
  SmallVector(size_t count, const T& value) { resize(count, value); }
  SmallVector(std::initializer_list<T> values) { append(values.begin(), values.end()); }
  template <typename Iterator, typename = decltype(*std::declval<Iterator>())>
  SmallVector(Iterator first, Iterator last) {
    append(first, last);
  }
  SmallVector(const SmallVector& other) {
    // All of a short array of numbers is quicker to copy than the part that is in use.
    if constexpr (std::is_arithmetic_v<T> && sizeof local_ <= 64) {
      if (other.capacity_ == N) {
        __builtin_memcpy(local_, other.local_, sizeof local_);
        size_ = other.size_;
        return;
      }
    }
    append(other.begin(), other.end());
  }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() {
    clear();
    if (items_ != local()) ::operator delete(items_);
  }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other.begin(), other.end());
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      reset();
      take(other);
    }
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return items_; }
  const T* data() const { return items_; }
  T* begin() { return items_; }
  T* end() { return items_ + size_; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }
  T& operator[](size_t index) { return items_[index]; }
  const T& operator[](size_t index) const { return items_[index]; }
  T& back() { return items_[size_ - 1]; }
  const T& back() const { return items_[size_ - 1]; }

  void reserve(size_t count) {
    if (count > capacity_) grow(count);
  }
  void push_back(T value) {
    reserve(size_ + 1);
    new (items_ + size_) T(std::move(value));
    ++size_;
  }
  void pop_back() { items_[--size_].~T(); }
  void clear() {
    if constexpr (std::is_trivially_destructible_v<T>) size_ = 0;
    while (size_ > 0) pop_back();
  }
  void resize(size_t count) {
    reserve(count);
    while (size_ > count) pop_back();
    for (; size_ < count; ++size_) new (items_ + size_) T();
  }
  void resize(size_t count, T value) {
    reserve(count);
    while (size_ > count) pop_back();
    for (; size_ < count; ++size_) new (items_ + size_) T(value);
  }
  template <typename Iterator>
  void append(Iterator first, Iterator last) {
    const size_t count = last - first;
    reserve(size_ + count);
    T* target = items_ + size_;
    for (size_t i = 0; i < count; ++i) {
      new (target + i) T(first[i]);
      // Keeps the compiler from calling memcpy, which costs more than a few elements do.
      __asm__("");
    }
    size_ += count;
  }
  void insert(const T* position, T value) {
    const size_t index = position - items_;
    push_back(std::move(value));
    for (size_t i = size_ - 1; i > index; --i) std::swap(items_[i], items_[i - 1]);
  }
  void erase(const T* position) {
    for (size_t i = position - items_; i + 1 < size_; ++i) items_[i] = std::move(items_[i + 1]);
    pop_back();
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (size_t i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }
  friend bool operator!=(const SmallVector& a, const SmallVector& b) { return !(a == b); }

 private:
  T* local() { return reinterpret_cast<T*>(local_); }

  [[gnu::noinline]] void grow(size_t count) {
    const size_t capacity = count > 2 * capacity_ ? count : 2 * capacity_;
    if (capacity > static_cast<size_t>(-1) / 2 / sizeof(T)) throw std::bad_alloc();
    T* items = static_cast<T*>(::operator new(capacity * sizeof(T)));
    const size_t size = size_;
    for (size_t i = 0; i < size; ++i) new (items + i) T(std::move(items_[i]));
    reset();
    items_ = items;
    size_ = size;
    capacity_ = capacity;
  }

  void reset() noexcept {
    clear();
    if (items_ != local()) ::operator delete(items_);
    items_ = local();
    capacity_ = N;
  }

  void take(SmallVector& other) noexcept {
    if (other.items_ == other.local()) {
      for (size_t i = 0; i < other.size_; ++i) {
        new (items_ + i) T(std::move(other[i]));
        __asm__("");
      }
      size_ = other.size_;
      other.clear();
    } else {
      items_ = std::exchange(other.items_, other.local());
      size_ = std::exchange(other.size_, 0);
      capacity_ = std::exchange(other.capacity_, N);
    }
  }

  T* items_ = local();
  size_t size_ = 0;
  size_t capacity_ = N;
  alignas(T) unsigned char local_[N * sizeof(T)];
};

}  // namespace opwright::detail
