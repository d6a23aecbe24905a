// Copies to, from and within a device, built on the few that a back end must have.
#include "core/backends.h"
#include "core/strided.h"
#include "core/tensor_memory.h"
#include "cpu/copy.h"

namespace opwright::detail {
namespace {

size_t packed_bytes(const Tensor& tensor) { return tensor.numel() * size_of(tensor.dtype()); }

bool is_packed_like(const Tensor& a, const Tensor& b) {
  return a.is_contiguous() && b.is_contiguous() && a.dtype() == b.dtype() && a.numel() == b.numel();
}

// A CPU copy of all the memory that a device tensor spans, gaps included.
class Mirror {
 public:
  explicit Mirror(const Tensor& tensor) : backend_(backend_of(tensor.place())) {
    const Reach reach = reach_of(tensor.shape(), tensor.strides());
    first_ = bytes_of(tensor) + reach.low * static_cast<int64_t>(size_of(tensor.dtype()));
    span_ = Tensor::empty({reach.high - reach.low + 1}, tensor.dtype());
    view = span_.as_strided(tensor.shape(), tensor.strides(), -reach.low);
  }

  void download() { backend_.copy_to_cpu(impl(span_).data, first_, packed_bytes(span_)); }
  void upload() { backend_.copy_from_cpu(first_, impl(span_).data, packed_bytes(span_)); }

  Tensor view;

 private:
  Backend& backend_;
  char* first_;
  Tensor span_;
};

bool copy_directly(const Tensor& source, Tensor* target) {
  const Place from = source.place();
  const Place to = target->place();
  if (!is_packed_like(source, *target)) return from == to && backend_of(to).convert(source, target);
  const size_t bytes = packed_bytes(source);
  if (from == Place::cpu()) {
    backend_of(to).copy_from_cpu(bytes_of(*target), bytes_of(source), bytes);
  } else if (to == Place::cpu()) {
    backend_of(from).copy_to_cpu(bytes_of(*target), bytes_of(source), bytes);
  } else if (from == to) {
    if (bytes_of(*target) == bytes_of(source)) return true;
    backend_of(to).copy_within(bytes_of(*target), bytes_of(source), bytes);
  } else {
    return false;
  }
  return true;
}

}  // namespace

void copy_with_device(const Tensor& source, Tensor* target) {
  bytes_of(source);
  if (copy_directly(source, target)) return;
  const Context cpu;
  Tensor readable = source;
  if (is_device(source.place())) {
    Mirror mirror(source);
    mirror.download();
    readable = mirror.view;
  }
  if (!is_device(target->place())) return cpu.copy(readable, target);
  // A fill or a broadcast sends only the source, if the device can spread it.
  if (source.place() != target->place() && source.numel() < target->numel() &&
      copy_directly(moved_to(readable, target->place()), target)) {
    return;
  }
  Mirror mirror(*target);
  if (!target->is_contiguous()) mirror.download();
  cpu.copy(readable, &mirror.view);
  mirror.upload();
}

}  // namespace opwright::detail
