// Times a call's stages, and writes the line for each kernel or rule under OPWRIGHT_LOG=debug.
#include "call/report.h"

#include <strings.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "core/backends.h"
#include "opwright/detail/thread_state.h"

namespace opwright::detail {
namespace {

[[maybe_unused]] const bool started = [] {
  const char* level = std::getenv("OPWRIGHT_LOG");
  if (!level || !*level || strcasecmp(level, "off") == 0) return false;
  const bool debug = strcasecmp(level, "debug") == 0;
  if (!debug)
    std::fprintf(stderr, "opwright: OPWRIGHT_LOG must be debug or off, but is %s\n", level);
  set_process_mode(kLogging, debug);
  return debug;
}();

std::string describe_changes(const std::string& name, const Tensor& given, const Tensor& prepared,
                             DType read_as) {
  std::string text;
  if (given.place() != prepared.place()) {
    text += join("; ", name, " copied from ", given.place(), " to ", prepared.place());
  }
  if (given.dtype() != read_as) {
    text += join("; ", name, " converted from ", given.dtype(), " to ", read_as);
  }
  if (!given.is_contiguous() && prepared.is_contiguous())
    text += join("; ", name, " made contiguous");
  return text;
}

}  // namespace

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int64_t now_with_devices_idle() {
  synchronize_devices();
  return now();
}

void Call::report(Stage stage) const {
  if (stage == Stage::computing && (process_mode() & kLogging)) log(false);
  Stopwatch* watch = stopwatch;
  if (!watch || (watch->computing && watch->computing != this)) return;
  Stages& stages = watch->stages;
  switch (stage) {
    case Stage::inferring:
      watch->stage_start = now();
      break;
    case Stage::preparing:
      stages.infer_meta += now() - watch->stage_start;
      break;
    case Stage::computing:
      stages.dtype = dtype_;
      stages.place = home_;
      stages.fell_back |= place_ != home_ && !op_.outputs[0].has(kView);
      watch->computing = this;
      watch->stage_start = now_with_devices_idle();
      break;
    case Stage::finishing:
      if (std::exchange(watch->computing, nullptr)) {
        stages.kernel += now_with_devices_idle() - watch->stage_start;
      }
  }
}

void Call::log(bool is_rule) const {
  const KernelSlots* kernel = op_.kernels.size() && !is_rule ? op_.kernels[kernel_index_] : nullptr;
  const Layout layout = kernel && kernel->layouts.size() ? kernel->layouts[0] : Layout::dense;
  std::string line = join("opwright: ", op_.library, ".", op_.name, ": key (", home_, ", ",
                          name_of(layout), ", ", dtype_, "), ");
  if (is_rule) {
    line += "composite rule";
  } else if (!kernel || place_ == Place::meta()) {
    line += "no kernel needed";
  } else {
    line += join("kernel ", kernel->name, " for ", compute_dtype_, " on ", place_);
    if (place_ != home_ && !op_.outputs[0].has(kView)) {
      line += join("; fallback: results copied back to ", home_);
    }
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const TensorSpec& spec = op_.inputs[i];
    for (size_t member = 0; !spec.has(kShapeOnly) && member < given_[i].size(); ++member) {
      const Tensor& prepared = inputs_[i][member];
      if (!prepared) continue;
      const bool in_loop = converts_itself() && !spec.has(kBoolean);
      line += describe_changes(spec.has(kList) ? join(spec.name, "[", member, "]") : spec.name,
                               given_[i][member], prepared,
                               in_loop ? compute_dtype_ : prepared.dtype());
    }
  }
  std::fprintf(stderr, "%s\n", line.c_str());
}

}  // namespace opwright::detail
