#include "autograd/shared_memory.h"

#include <pthread.h>

#include <array>
#include <cstring>
#include <functional>
#include <mutex>
#include <unordered_map>

#include "core/strided.h"
#include "core/tensor_memory.h"
#include "cpu/copy.h"
#include "cuda/device.h"
#include "opwright/vectorized.h"

namespace opwright::detail {

struct Sharing {
  bool imported = false;
  size_t exports = 0;
  uint64_t outside_writes = 0;
  // The exports that began while something was saved, with what their elements were then.
  std::unordered_map<const Tensor*, uint64_t> watched;
};

namespace {

// Guards every Sharing.
std::mutex sharing_mutex;
[[maybe_unused]] const int fork_handler = pthread_atfork(
    [] { sharing_mutex.lock(); }, [] { sharing_mutex.unlock(); }, [] { sharing_mutex.unlock(); });

Sharing& sharing_of(const Tensor& tensor) {
  Storage& storage = *impl(tensor).storage;
  if (!storage.sharing) storage.sharing = new Sharing;
  return *storage.sharing;
}

// Many lanes side by side keep up with memory, which std::hash does not.
class Hash {
 public:
  void add(const char* bytes, size_t size) {
    const size_t whole = size - size % sizeof(Lanes);
    if (whole > 0) add_blocks(bytes, whole);
    for (size_t done = whole; done < size; done += sizeof(uint64_t)) {
      uint64_t word = 0;
      std::memcpy(&word, bytes + done, std::min(size - done, sizeof(word)));
      rest_ = mixed(rest_, word);
    }
  }

  uint64_t value() const {
    uint64_t all = rest_;
    for (const uint32_t lane : lanes_) all = mixed(all, uint64_t{lane});
    return all | 1;
  }

 private:
  using Lanes = std::array<uint32_t, 64>;
  static constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

  // It can be undone, so a change to one word always shows. Two rounds keep changed signs from
  // cancelling.
  template <typename Word>
  static Word mixed(Word state, Word word) {
    state ^= word;
    for (int round = 0; round < 2; ++round) {
      state *= static_cast<Word>(kGoldenRatio);
      state ^= state >> (4 * sizeof(Word) - 1);
    }
    return state;
  }

  void add_blocks(const char* bytes, size_t size) {
    vectorized([this, bytes, size] {
      // A copy, which `bytes` cannot alias, stays in registers.
      Lanes lanes = lanes_;
      for (size_t done = 0; done < size; done += sizeof(Lanes)) {
        for (size_t i = 0; i < lanes.size(); ++i) {
          uint32_t word;
          std::memcpy(&word, bytes + done + i * sizeof(word), sizeof(word));
          lanes[i] = mixed(lanes[i], word);
        }
      }
      lanes_ = lanes;
    });
  }

  Lanes lanes_{};
  uint64_t rest_ = 0;
};

// Visits each element once, in the order of memory, so that a transpose is as quick as its base.
void add_elements(Hash& hash, const Tensor& tensor) {
  const auto item = static_cast<int64_t>(size_of(tensor.dtype()));
  const char* lowest = impl(tensor).data + reach_of(tensor.shape(), tensor.strides()).low * item;
  SmallVector<std::pair<int64_t, int64_t>, 6> axes;
  for (int64_t i = 0; i < tensor.rank(); ++i) {
    if (tensor.strides()[i]) axes.push_back({std::abs(tensor.strides()[i]), tensor.shape()[i]});
  }
  std::sort(axes.begin(), axes.end(), std::greater<>());
  Shape shape;
  IntArray strides;
  for (const auto& [stride, size] : axes) {
    strides.push_back(stride);
    shape.push_back(size);
  }
  merge_axes(shape, &strides, 1);
  const int64_t step = strides.back();
  for_each_row(shape, strides, 0, numel_of(shape), [&](int64_t offset, int64_t, int64_t length) {
    if (step == 1) return hash.add(lowest + offset * item, length * item);
    for (int64_t i = 0; i < length; ++i) hash.add(lowest + (offset + i * step) * item, item);
  });
}

}  // namespace

uint64_t fingerprint_of(const Tensor& tensor) {
  if (tensor.pattern()) return fingerprint_of(tensor.values());
  const TensorImpl& self = impl(tensor);
  Hash hash;
  if (self.proxy) {
    hash.add(self.storage->data, self.storage->bytes);
  } else if (self.numel > 0) {
    add_elements(hash, moved_to(tensor, Place::cpu()));
  }
  return hash.value();
}

void mark_as_imported(const Tensor& tensor) {
  const std::lock_guard lock(sharing_mutex);
  sharing_of(tensor).imported = true;
}

bool is_imported(const Storage& storage) { return storage.sharing && storage.sharing->imported; }

bool is_shared(const Storage& storage) {
  const std::lock_guard lock(sharing_mutex);
  return storage.sharing && (storage.sharing->imported || storage.sharing->exports > 0);
}

uint64_t count_outside_writes(const Storage& storage) {
  if (!storage.sharing) return 0;
  const std::lock_guard lock(sharing_mutex);
  Sharing& sharing = *storage.sharing;
  for (auto each = sharing.watched.begin(); each != sharing.watched.end();) {
    const bool changed = fingerprint_of(*each->first) != each->second;
    sharing.outside_writes += changed;
    each = changed ? sharing.watched.erase(each) : std::next(each);
  }
  return sharing.outside_writes;
}

void free_sharing(Sharing* sharing) noexcept { delete sharing; }

Export::Export(const Tensor& tensor) : elements_(tensor) {
  const Storage& storage = *impl(tensor).storage;
  // What is saved of imported memory has a fingerprint of its own.
  const uint64_t before = saves_of(storage) && !is_imported(storage) ? fingerprint_of(tensor) : 0;
  const std::lock_guard lock(sharing_mutex);
  Sharing& sharing = sharing_of(tensor);
  if (before) sharing.watched[&elements_] = before;
  ++sharing.exports;
}

Export::~Export() {
  const std::lock_guard lock(sharing_mutex);
  Sharing& sharing = sharing_of(elements_);
  --sharing.exports;
  const auto watch = sharing.watched.extract(&elements_);
  if (watch && saves_of(*impl(elements_).storage)) {
    try {
      const cuda::Device::Quiet quiet(elements_.place());
      sharing.outside_writes += fingerprint_of(elements_) != watch.mapped();
    } catch (const Error&) {
      // A device has failed, so backward must not trust what it holds.
      ++sharing.outside_writes;
    }
  }
}

}  // namespace opwright::detail
