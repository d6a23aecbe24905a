// The registry of places.
#include "core/backends.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>

#include "opwright/detail/op.h"

namespace opwright {
namespace {

using namespace detail;

struct Entry {
  const char* name;
  Backend* backend;
};

// Entries are never removed or freed: tensors may outlive static destructors.
Entry entries[kMaxBackends] = {{"cpu", nullptr}, {"meta", nullptr}};
std::atomic<size_t> entry_count{2};

struct Setups {
  std::recursive_mutex mutex;
  std::vector<void (*)()> pending;
};

Setups& setups() {
  static Setups* all = new Setups;
  return *all;
}

Place find_place(const std::string& name) {
  for (size_t i = 0; i < entry_count; ++i) {
    if (name == entries[i].name) return PlaceAccess::at(i);
  }
  return {};
}

}  // namespace

Backend::~Backend() = default;

void Backend::copy_within(void* target, const void* source, size_t bytes) {
  std::vector<char> staged(bytes);
  copy_to_cpu(staged.data(), source, bytes);
  copy_from_cpu(target, staged.data(), bytes);
}

bool Backend::convert(const Tensor&, Tensor*) { return false; }

Place::Place(const std::string& name) {
  *this = find_place(name);
  if (defined()) return;
  run_pending_setups();
  *this = find_place(name);
  if (defined()) return;
  std::string known;
  for (size_t i = 0; i < entry_count; ++i) known += join(i ? ", '" : "'", entries[i].name, "'");
  throw ValueError("place must be one of ", known, ", but is '", name, "'");
}

const char* Place::name() const { return defined() ? entries[index_].name : "undefined"; }

Place register_backend(const std::string& name, std::unique_ptr<Backend> backend) {
  const std::lock_guard lock(setups().mutex);
  const auto fits = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == ':'; };
  if (name.empty() || !std::all_of(name.begin(), name.end(), fits)) {
    throw ValueError("register_backend: a name holds letters, digits, _ and :, but is '", name,
                     "'");
  }
  if (!backend) throw ValueError("register_backend: the back end for '", name, "' is null");
  if (find_place(name).defined()) throw ValueError("register_backend: '", name, "' is taken");
  if (entry_count == kMaxBackends) {
    throw RuntimeError("register_backend: there are ", kMaxBackends, " places already");
  }
  entries[entry_count] = {strdup(name.c_str()), backend.release()};
  return PlaceAccess::at(entry_count++);
}

Backend& backend_of(Place place) {
  if (!is_device(place)) throw ValueError(place, " is not a registered back end");
  return *entries[place.index()].backend;
}

namespace detail {

size_t place_count() { return entry_count; }

void synchronize_devices() {
  for (size_t i = 0; i < entry_count; ++i) {
    if (entries[i].backend) entries[i].backend->synchronize();
  }
}

Setup::Setup(void (*function)()) {
  const std::lock_guard lock(setups().mutex);
  setups().pending.push_back(function);
}

void run_pending_setups() {
  const std::lock_guard lock(setups().mutex);
  auto& pending = setups().pending;
  while (!pending.empty()) {
    const auto function = pending.front();
    pending.erase(pending.begin());
    function();
  }
}

}  // namespace detail
}  // namespace opwright
