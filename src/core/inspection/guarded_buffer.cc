#include "core/inspection/guarded_buffer.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <map>
#include <mutex>

#include "opwright/detail/half.h"

namespace opwright::detail {
namespace {

// Of the smallest size. Each takes two of the 65,530 mappings that Linux allows a process.
constexpr size_t kMostBuffers = 8192;
// Buffers have a power of two of pages.
constexpr size_t kSizeClasses = 15;
constexpr size_t kMostPagesKept = 4;

const size_t page_size = sysconf(_SC_PAGESIZE);
std::atomic<GuardedBuffer*> newest = nullptr;
std::atomic<int> buffers_with_strays = 0;

struct Registry {
  static Registry& instance() {
    // Never destroyed: tensors may outlive static destructors.
    static Registry* registry = new Registry();
    return *registry;
  }

  Registry() {
    const auto unlock = [] { instance().mutex.unlock(); };
    pthread_atfork([] { instance().mutex.lock(); }, unlock, unlock);
  }

  std::mutex mutex;
  std::map<const void*, GuardedBuffer*> by_end;
  std::vector<GuardedBuffer*> unused[kSizeClasses];
  size_t mapped[kSizeClasses] = {};
  int handlers = 0;
};

size_t size_class_of(size_t bytes) {
  size_t size_class = 0;
  while (size_class < kSizeClasses && page_size << size_class < bytes) ++size_class;
  return size_class;
}

uint64_t repeated(double value, DType dtype) {
  uint64_t word = 0;
  with_element_type(dtype, [&](auto zero) {
    const auto element = convert_element<decltype(zero)>(value);
    for (size_t at = 0; at < sizeof word; at += sizeof element) {
      std::memcpy(reinterpret_cast<char*>(&word) + at, &element, sizeof element);
    }
  });
  return word;
}

// Every float holds these exactly. An integer is small, as a kernel may go on to index with it.
double value_of(Poison poison, DType dtype) {
  if (dtype == DType::boolean) return poison == Poison::high;
  if (is_floating(dtype))
    return poison == Poison::nan ? NAN : poison == Poison::high ? 12288 : -12288;
  return poison == Poison::nan    ? 85
         : poison == Poison::high ? 101
                                  : std::max<int64_t>(lowest_of(dtype), -101);
}

struct sigaction earlier_action;

void on_fault(int signal, siginfo_t* info, void* context) {
  const int error = errno;
  const bool is_ours = GuardedBuffer::note_and_allow(static_cast<char*>(info->si_addr));
  errno = error;
  if (is_ours) return;
  // A handler that was installed over this one raises the signal again when it has reported it.
  const bool was_raised = info->si_code <= 0;
  if (was_raised) earlier_action = {};
  if (earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN) {
    sigaction(signal, &earlier_action, nullptr);
    raise(signal);
  } else if (earlier_action.sa_flags & SA_SIGINFO) {
    earlier_action.sa_sigaction(signal, info, context);
  } else {
    earlier_action.sa_handler(signal);
  }
}

bool is_installed() {
  struct sigaction current;
  sigaction(SIGSEGV, nullptr, &current);
  return current.sa_flags & SA_SIGINFO && current.sa_sigaction == on_fault;
}

}  // namespace

GuardHandler::GuardHandler() {
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  ++registry.handlers;
  // A reference function may import something that installs its own.
  if (is_installed()) return;
  struct sigaction action{};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  sigaction(SIGSEGV, &action, &earlier_action);
}

GuardHandler::~GuardHandler() {
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  if (--registry.handlers == 0 && is_installed()) sigaction(SIGSEGV, &earlier_action, nullptr);
}

GuardedBuffer* GuardedBuffer::reuse_or_map(size_t size_class) {
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  if (auto& unused = registry.unused[size_class]; !unused.empty()) {
    GuardedBuffer* buffer = unused.back();
    unused.pop_back();
    return buffer;
  }
  if (registry.mapped[size_class] == kMostBuffers >> std::min<size_t>(size_class, 3))
    return nullptr;
  const size_t guard = kGuardPages * page_size, room = page_size << size_class;
  void* pages = mmap(nullptr, room + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  char* begin = static_cast<char*>(pages) + guard;
  if (mprotect(begin, room, PROT_READ | PROT_WRITE) != 0) {
    munmap(pages, room + 2 * guard);
    return nullptr;
  }
  auto* buffer = new GuardedBuffer(begin, begin + room);
  ++registry.mapped[size_class];
  buffer->next_ = newest;
  newest = buffer;
  return registry.by_end[buffer->end_] = buffer;
}

GuardedBuffer* GuardedBuffer::take(const Shape& shape, DType dtype, size_t bytes, GuardedEdge edge,
                                   Poison poison) {
  const size_t size_class = size_class_of(bytes);
  GuardedBuffer* buffer = size_class < kSizeClasses ? reuse_or_map(size_class) : nullptr;
  if (!buffer) return nullptr;
  buffer->data_ = edge == GuardedEdge::end ? buffer->end_ - bytes : buffer->begin_;
  buffer->bytes_ = bytes;
  buffer->shape_ = shape;
  buffer->dtype_ = dtype;
  buffer->taker_ = std::this_thread::get_id();
  buffer->poison_ = repeated(value_of(poison, dtype), dtype);
  // A one is harmless as an index and as a divisor.
  buffer->margin_ = is_floating(dtype) ? buffer->poison_ : repeated(1, dtype);
  buffer->fill_margin(buffer->begin_, buffer->end_);
  for (size_t at = 0; buffer->margin_ != buffer->poison_ && at < bytes; at += sizeof(uint64_t)) {
    std::memcpy(buffer->data_ + at, &buffer->poison_, std::min(sizeof(uint64_t), bytes - at));
  }
  return buffer;
}

void GuardedBuffer::release() {
  set_read_only(false);
  ++generation_;
  const size_t room = end_ - begin_;
  if (room > kMostPagesKept * page_size) madvise(begin_, room, MADV_DONTNEED);
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  registry.unused[size_class_of(room)].push_back(this);
}

GuardedBuffer* GuardedBuffer::holding(const void* address) {
  Registry& registry = Registry::instance();
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.by_end.lower_bound(address);
  return found != registry.by_end.end() && found->second->spans(address) ? found->second : nullptr;
}

std::vector<GuardedBuffer*> GuardedBuffer::with_strays() {
  std::vector<GuardedBuffer*> found;
  for (GuardedBuffer* each = newest; each && buffers_with_strays > 0; each = each->next_) {
    const bool has_any = each->read_ || each->write_;
    if (has_any && each->taker_ == std::this_thread::get_id()) found.push_back(each);
  }
  return found;
}

bool GuardedBuffer::spans(const void* address) const {
  const size_t guard = kGuardPages * page_size;
  return uintptr_t(address) - uintptr_t(begin_ - guard) < size_t(end_ - begin_) + 2 * guard;
}

void GuardedBuffer::fill_margin(char* from, char* to) const {
  std::fill(reinterpret_cast<uint64_t*>(from), reinterpret_cast<uint64_t*>(to), uint64_t{margin_});
}

// A guard is first opened for reading. If it traps again, the access is a write.
bool GuardedBuffer::note_and_allow(char* address) {
  GuardedBuffer* buffer = newest;
  while (buffer && !buffer->spans(address)) buffer = buffer->next_;
  if (!buffer) return false;
  char* page = address - uintptr_t(address) % page_size;
  if (mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0) return false;
  if (!buffer->read_ && !buffer->write_) ++buffers_with_strays;
  const char* none = nullptr;
  if (page < buffer->begin_ || page >= buffer->end_) {
    const size_t guard = page < buffer->begin_ ? (buffer->begin_ - page) / page_size - 1
                                               : kGuardPages + (page - buffer->end_) / page_size;
    if (!buffer->opened_[guard]) {
      buffer->opened_[guard] = true;
      buffer->fill_margin(page, page + page_size);
      buffer->read_.compare_exchange_strong(none, address);
      return mprotect(page, page_size, PROT_READ) == 0;
    }
  }
  buffer->write_.compare_exchange_strong(none, address);
  if (buffer->read_ == address) buffer->read_ = nullptr;
  return true;
}

void GuardedBuffer::set_read_only(bool on) {
  if (read_only_ == on) return;
  read_only_ = on;
  mprotect(begin_, end_ - begin_, on ? PROT_READ : PROT_READ | PROT_WRITE);
}

Strays GuardedBuffer::take_strays() {
  if (!read_ && !write_) return {};
  const size_t guard = kGuardPages * page_size;
  mprotect(begin_ - guard, guard, PROT_NONE);
  mprotect(end_, guard, PROT_NONE);
  opened_.reset();
  --buffers_with_strays;
  return {read_.exchange(nullptr), write_.exchange(nullptr)};
}

}  // namespace opwright::detail
