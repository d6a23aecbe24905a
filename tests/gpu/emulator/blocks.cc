#include "blocks.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define __sanitizer_start_switch_fiber(...)
#define __sanitizer_finish_switch_fiber(...)
#define __asan_unpoison_memory_region(...)
#endif

dim3 threadIdx, blockIdx, blockDim, gridDim;

// swapcontext makes two system calls, and a test switches millions of times.
extern "C" void emulator_switch(void** from, void* to);
asm(R"(
  .text
  .globl emulator_switch
  .hidden emulator_switch
emulator_switch:
  .irp r, rbp, rbx, r12, r13, r14, r15
  push %\r
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp r, r15, r14, r13, r12, rbx, rbp
  pop %\r
  .endr
  ret
)");
extern "C" void* __tls_get_addr(size_t* module_and_offset);

namespace emulator {
namespace {

constexpr unsigned kWarp = 32, kMostThreads = 1024;
constexpr size_t kStackBytes = 256 << 10;

enum class State { ready, at_warp, at_block, done };

struct Fiber {
  char* stack = nullptr;
  void* top = nullptr;
  State state;
  int line;
  uint64_t given, received;
  unsigned partner_mask;
};

Fiber fibers[kMostThreads];
void* scheduler;
const void* scheduler_stack;
size_t scheduler_bytes;
const std::function<void()>* current_body;

uint64_t pause(State state, int line, uint64_t value) {
  Fiber& own = fibers[threadIdx.x];
  own.state = state, own.line = line, own.given = value;
  [[maybe_unused]] void* saved;
  __sanitizer_start_switch_fiber(&saved, scheduler_stack, scheduler_bytes);
  emulator_switch(&own.top, scheduler);
  __sanitizer_finish_switch_fiber(saved, &scheduler_stack, &scheduler_bytes);
  return own.received;
}

void begin() {
  __sanitizer_finish_switch_fiber(nullptr, &scheduler_stack, &scheduler_bytes);
  for (;;) {
    (*current_body)();
    pause(State::done, 0, 0);
  }
}

void resume(unsigned thread) {
  Fiber& own = fibers[threadIdx.x = thread];
  if (!own.stack)
    own.stack = static_cast<char*>(
        mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (!own.top) {
    __asan_unpoison_memory_region(own.stack, kStackBytes);
    // As the switch would have left it: six registers, and then where to go on.
    void** const end = reinterpret_cast<void**>(own.stack + kStackBytes);
    end[-2] = reinterpret_cast<void*>(begin);
    own.top = end - 8;
  }
  [[maybe_unused]] void* saved;
  __sanitizer_start_switch_fiber(&saved, own.stack, kStackBytes);
  emulator_switch(&scheduler, own.top);
  __sanitizer_finish_switch_fiber(saved, nullptr, nullptr);
}

bool all_wait(const Fiber* first, const Fiber* end, State state) {
  return std::all_of(first, end, [&](const Fiber& each) {
    return each.state == state && each.line == first->line;
  });
}

// As far as it can go alone, so that a missing barrier shows.
void run_warp(unsigned first, unsigned end, bool is_reversed) {
  for (;;) {
    for (unsigned i = first; i < end; ++i) resume(is_reversed ? first + end - 1 - i : i);
    if (end - first != kWarp || !all_wait(fibers + first, fibers + end, State::at_warp)) return;
    for (unsigned i = first; i < end; ++i)
      fibers[i].received = fibers[i ^ fibers[i].partner_mask % kWarp].given;
  }
}

bool run_block(bool is_reversed) {
  const unsigned threads = blockDim.x, warps = (threads + kWarp - 1) / kWarp;
  for (;;) {
    for (unsigned i = 0; i < warps; ++i) {
      const unsigned first = (is_reversed ? warps - 1 - i : i) * kWarp;
      run_warp(first, std::min(first + kWarp, threads), is_reversed);
    }
    if (!all_wait(fibers, fibers + threads, State::at_block))
      return all_wait(fibers, fibers + threads, State::done);
    const bool vote =
        std::any_of(fibers, fibers + threads, [](const Fiber& each) { return each.given; });
    for (unsigned i = 0; i < threads; ++i) fibers[i].received = vote;
  }
}

// The thread-local memory of the library that holds the kernel.
std::pair<void*, size_t> shared_memory_of(const void* kernel) {
  Dl_info holder;
  dladdr(kernel, &holder);
  struct Search {
    void* base;
    size_t index[2], bytes;
  } search{holder.dli_fbase, {}, 0};
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* own) {
        Search& search = *static_cast<Search*>(own);
        if (reinterpret_cast<void*>(library->dlpi_addr) != search.base) return 0;
        search.index[0] = library->dlpi_tls_modid;
        for (int i = 0; i < library->dlpi_phnum; ++i) {
          if (library->dlpi_phdr[i].p_type == PT_TLS) search.bytes = library->dlpi_phdr[i].p_memsz;
        }
        return 1;
      },
      &search);
  return {search.bytes ? __tls_get_addr(search.index) : &search, search.bytes};
}

}  // namespace

bool meet_block(bool vote, int line) { return pause(State::at_block, line, vote); }

uint64_t meet_warp(uint64_t value, unsigned partner_mask, int line) {
  fibers[threadIdx.x].partner_mask = partner_mask;
  return pause(State::at_warp, line, value);
}

const char* run_blocks(const void* kernel, dim3 grid, dim3 block, bool is_reversed,
                       const std::function<void()>& body) {
  gridDim = grid, blockDim = block, current_body = &body;
  threadIdx = blockIdx = {0, 0, 0};
  const auto [shared, shared_bytes] = shared_memory_of(kernel);
  for (unsigned i = 0; i < grid.x; ++i) {
    blockIdx.x = is_reversed ? grid.x - 1 - i : i;
    std::memset(shared, 0xff, shared_bytes);
    if (run_block(is_reversed)) continue;
    for (Fiber& each : fibers) each.top = nullptr;
    return "threads wait at different barriers, or some have ended";
  }
  return nullptr;
}

}  // namespace emulator
