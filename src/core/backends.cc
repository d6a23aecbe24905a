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
  int cuda_number = -1;
};

// Entries are never removed or freed: tensors may outlive static destructors.
Entry entries[kMaxBackends] = {{"cpu", nullptr}, {"meta", nullptr}};
std::atomic<size_t> entry_count{2};
std::unique_ptr<Backend> (*make_cuda)(int number) = nullptr;

constexpr const char* kHowToGetCuda = "; import a library that was built with CUDA first";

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

// -1 unless it is "cuda" or "cuda:N".
int cuda_number_in(const std::string& name) {
  if (name == "cuda") return 0;
  if (name.rfind("cuda:", 0) != 0 || name.size() == 5 || name.size() > 8) return -1;
  return name.find_first_not_of("0123456789", 5) == name.npos ? std::stoi(name.substr(5)) : -1;
}

Place add_place(const std::string& name, std::unique_ptr<Backend> backend, int cuda_number) {
  if (find_place(name).defined()) throw ValueError("register_backend: '", name, "' is taken");
  if (entry_count == kMaxBackends) {
    throw RuntimeError("register_backend: there are ", kMaxBackends, " places already");
  }
  entries[entry_count] = {strdup(name.c_str()), backend.release(), cuda_number};
  return PlaceAccess::at(entry_count++);
}

}  // namespace

Backend::~Backend() = default;

void Backend::copy_within(void* target, const void* source, size_t bytes) {
  std::vector<char> staged(bytes);
  copy_to_cpu(staged.data(), source, bytes);
  copy_from_cpu(target, staged.data(), bytes);
}

bool Backend::convert(const Tensor&, Tensor*) { return false; }
bool Backend::sum_to(const Tensor&, Tensor*) { return false; }
bool Backend::is_surely_finite(const Tensor&) { return false; }

Place::Place(const std::string& name) {
  *this = find_place(name);
  if (defined()) return;
  run_pending_setups();
  *this = find_place(name);
  if (defined()) return;
  if (const int number = cuda_number_in(name); number >= 0 && make_cuda) {
    *this = cuda_place(number);
    return;
  }
  std::string known;
  for (size_t i = 0; i < entry_count; ++i) known += join(i ? ", '" : "'", entries[i].name, "'");
  throw ValueError("place must be one of ", known, ", but is '", name, "'",
                   cuda_number_in(name) < 0 ? "" : kHowToGetCuda);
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
  return add_place(name, std::move(backend), -1);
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

void register_cuda(std::unique_ptr<Backend> (*make)(int number)) {
  const std::lock_guard lock(setups().mutex);
  add_place("cuda", make(0), 0);
  make_cuda = make;
}

Place cuda_place(int number) {
  for (size_t i = 0; i < entry_count; ++i) {
    if (entries[i].cuda_number == number) return PlaceAccess::at(i);
  }
  const std::lock_guard lock(setups().mutex);
  if (!make_cuda) throw ValueError("there is no place for cuda:", number, kHowToGetCuda);
  const Place found = find_place(join("cuda:", number));
  return is_cuda(found) ? found : add_place(join("cuda:", number), make_cuda(number), number);
}

bool is_cuda(Place place) { return is_device(place) && entries[place.index()].cuda_number >= 0; }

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
