// An intrusive reference: one pointer wide, and usable while its target is an incomplete type.
#pragma once

#include <cstdint>
#include <utility>

namespace opwright::detail {

// Uses the compiler's atomics, as <atomic> would slow every user's build.
class RefCounted {
 public:
  RefCounted() = default;
  RefCounted(const RefCounted&) {}
  RefCounted& operator=(const RefCounted&) { return *this; }

  void retain() const { __atomic_fetch_add(&count_, 1, __ATOMIC_RELAXED); }
  uint32_t references() const { return __atomic_load_n(&count_, __ATOMIC_ACQUIRE); }
  bool unique() const { return references() == 1; }
  // True when the last reference has gone. A sole owner needs no locked instruction.
  bool release() const { return unique() || __atomic_sub_fetch(&count_, 1, __ATOMIC_ACQ_REL) == 0; }

 private:
  mutable uint32_t count_ = 1;
};

// Frees an object whose last reference has gone.
template <typename T>
void destroy(RefCounted* object) noexcept;

template <typename T>
class Ref {
 public:
  Ref() = default;
  // Adopts the reference that a new object starts with.
  explicit Ref(T* fresh) : object_(fresh) {}
  Ref(const Ref& other) : object_(other.object_) {
    if (object_) object_->retain();
  }
  Ref(Ref&& other) noexcept : object_(other.leak()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ && object_->release()) destroy<T>(object_);
  }

  static Ref share(T* object) {
    object->retain();
    return Ref(object);
  }

  T* get() const { return static_cast<T*>(object_); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  explicit operator bool() const { return object_ != nullptr; }
  RefCounted* leak() { return std::exchange(object_, nullptr); }

 private:
  RefCounted* object_ = nullptr;
};

}  // namespace opwright::detail
