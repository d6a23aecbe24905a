#include <cstdlib>
#include <cstring>

#include "opwright/backend.h"

namespace {

class Bare : public opwright::Backend {
  void* allocate(size_t bytes) override { return std::malloc(bytes); }
  void deallocate(void* data, size_t) noexcept override { std::free(data); }
  void copy_from_cpu(void* target, const void* source, size_t bytes) override {
    std::memcpy(target, source, bytes);
  }
  void copy_to_cpu(void* target, const void* source, size_t bytes) override {
    std::memcpy(target, source, bytes);
  }
};

void set_up() { opwright::register_backend("bare", std::make_unique<Bare>()); }
OPWRIGHT_ON_LOAD(set_up);

}  // namespace
