// One call of a kernel or a composite rule: everything between the generated lines.
//
// A generated function builds a Call, runs infer_meta into its metas, prepares it, runs the kernel
// on its inputs, and finishes it.
#pragma once

#include "opwright/context.h"
#include "opwright/detail/op.h"

namespace opwright::detail {

class Totals;

// The parts of the kernel key that attributes ask for.
struct KernelRequest {
  DType dtype = DType::undefined;
  Place place;
};

class Call {
 public:
  // Checks that required inputs are there, and works out the kernel key.
  Call(const Op& op, std::initializer_list<TensorArgument> inputs,
       std::initializer_list<OutputArgument> outputs, KernelRequest request = {});
  // For one member of a formula's lists. Its ListCall counts the writes, once all are prepared.
  Call(const Op& op, Span<TensorArgument> inputs, Span<OutputArgument> outputs);
  Call(const Call&) = delete;
  ~Call();

  MetaTensor* meta(size_t output) { return &metas_[output]; }
  // Sized as `size` says, since a gradient list that is not wanted has no pointers.
  MetaTensorList* meta_list(size_t output, size_t size);
  // The infer_meta of a formula without `shapes`, and of any entry with them.
  void infer_elementwise();
  void infer_from_shapes(std::initializer_list<int64_t> attributes);

  bool has_kernel() const;
  // Allocates the outputs and brings the inputs to the kernel's dtype and layout. False if there
  // is nothing to compute.
  bool prepare();
  template <typename Function>
  Function* find(const Kernel<Function>& kernel) const {
    return kernel.get(slot_place_, slot_dtype_);
  }
  // The one of the op's kernels that fits the inputs' layouts.
  template <typename Function>
  Function* find_among(std::initializer_list<Kernel<Function>*> kernels) const {
    return find(*kernels.begin()[kernel_index_]);
  }
  Context context() const { return Context(place_); }
  // Converts the outputs, and stores those that are written in place.
  void finish() {
    if (needs_finish_ || watched_ || host_token_) finish_slowly();
  }

  // The same two steps around a composite rule, with conversions that autograd records.
  bool prepare_rule();
  void finish_rule();

  const Tensor& input(size_t index) const { return inputs_[index].tensor(); }
  const TensorList& input_list(size_t index) const { return inputs_[index].list(); }
  // Null for a gradient that is not wanted, or that infer_meta left absent.
  Tensor* output(size_t index) const { return outputs_[index][0]; }
  Tensor& mutable_input(size_t index) { return own(index)[0]; }
  TensorList& mutable_input_list(size_t index) { return own(index); }

 private:
  friend class ListCall;

  void choose_key(KernelRequest request);
  DType output_dtype(const TensorSpec& output) const;
  void settle_place(Place requested);
  int find_kernel(Place place, DType dtype) const;
  void choose_kernel();
  void choose_kernel_off_cpu();
  void bring_inputs();
  [[noreturn]] void throw_no_kernel() const;
  bool wants_anything() const;
  MetaTensor& meta_of(size_t output, size_t member);
  // Copies an input's handles, so that they can be replaced by converted tensors.
  TensorList& own(size_t index);
  // A formula's generated kernels do; another back end's gets operands like any other kernel's.
  bool converts_itself() const {
    return op_.has(kFormula) && (place_.index() <= Place::meta().index() || on_cuda_);
  }
  bool reads(size_t input) const;
  void prepare_inputs();
  void prepare_output(size_t output, size_t member);
  bool prepare_in_place(size_t output, size_t member);
  bool prepare_total(size_t output, size_t member);
  void finish_slowly();
  void finish_output(size_t output, size_t member);
  const Tensor& source_of(size_t output, size_t member) const;
  void relock();
  // Tells the profiler and the log.
  enum class Stage { inferring, preparing, computing, finishing };
  void report(Stage stage) const;
  void log(bool is_rule) const;

  const Op& op_;
  SmallVector<TensorArgument, 4> given_;
  SmallVector<TensorArgument, 4> inputs_;
  SmallVector<OutputArgument, 3> outputs_;
  SmallVector<MetaTensor, 3> metas_;
  std::vector<MetaTensorList> meta_lists_;
  std::vector<TensorList> owned_;
  // Where the kernel runs, and where the results belong. They differ when an op falls back.
  Place place_;
  Place home_;
  // Whose kernels serve that place.
  Place slot_place_ = Place::cpu();
  DType dtype_ = DType::undefined;
  // The slot that holds the kernel: float32's, if a back end has none for a 16-bit dtype.
  DType slot_dtype_ = DType::undefined;
  // What floating operands are while the kernel runs.
  DType compute_dtype_ = DType::undefined;
  size_t kernel_index_ = 0;
  bool converted_ = false;
  bool needs_finish_ = false;
  // Whether a device or a proxy takes part.
  bool off_cpu_ = false;
  bool on_cuda_ = false;
  bool watched_ = false;
  bool is_member_ = false;
  void* host_token_ = nullptr;
  // What the caller would have the gradients added to, and which member of a list this call is for.
  Totals* totals_ = nullptr;
  size_t member_ = 0;
};

// Most calls of a formula are small, on CPU tensors of one shape and floating dtype, and need none
// of a Call's steps. For those, allocates the outputs and gives the dtype. Else gives `undefined`.
DType prepare_plain(const Op& op, std::initializer_list<const Tensor*> inputs,
                    std::initializer_list<Tensor*> outputs);

template <typename Function>
Function* find_plain(const Op& op, const Kernel<Function>& kernel,
                     std::initializer_list<const Tensor*> inputs,
                     std::initializer_list<Tensor*> outputs) {
  return kernel.get(Place::cpu(), prepare_plain(op, inputs, outputs));
}

MetaTensorList metas_of(const TensorList& tensors);
TensorPointers pointers_to(TensorList& tensors);
bool any_wanted(const TensorPointers& pointers);
void store_wanted(const Op& op, const TensorList& tensors, const TensorPointers& pointers);

// The pieces of a list's size expression, each of which refuses what C++ would leave undefined.
size_t list_size(const Op& op, const char* output, int64_t size);
int64_t length_of_required(const Op& op, const char* input, const TensorList& list);
int64_t element_at(const Op& op, const IntArray& values, int64_t index);
int64_t quotient(const Op& op, int64_t a, int64_t b);
// Throws unless a list of wanted gradients is empty or has this size.
void expect_pointers(const Op& op, const char* output, size_t pointers, size_t size);

// The checks on a direct call of a gradient function.
void expect_inputs(const Op& op, std::initializer_list<TensorArgument> inputs);
void expect_saved(const char* name, const Tensor& saved, const MetaTensor& expected);
void expect_saved(const char* name, const TensorList& saved, const MetaTensorList& expected);
void expect_gradient(const char* name, const Tensor& gradient, const MetaTensor& of = {});
void expect_gradient(const char* name, const TensorList& gradients);
void expect_gradient(const char* name, const TensorList& gradients, const MetaTensorList& of);
[[noreturn]] void refuse_rule(const Op& op);
// What a formula gives for these inputs.
MetaTensor broadcast_meta(std::initializer_list<TensorArgument> inputs);

}  // namespace opwright::detail
