// The descriptor of an op. The generator writes one for each function, and the runtime reads it,
// which keeps generated functions short.
#pragma once

#include <initializer_list>
#include <tuple>
#include <typeinfo>

#include "opwright/tensor.h"

namespace opwright::detail {

template <typename T>
class Span {
 public:
  constexpr Span() = default;
  constexpr Span(const T* items, size_t size) : items_(items), size_(size) {}
  template <size_t N>
  constexpr Span(const T (&items)[N]) : items_(items), size_(N) {}

  constexpr size_t size() const { return size_; }
  constexpr const T* begin() const { return items_; }
  constexpr const T* end() const { return items_ + size_; }
  constexpr const T& operator[](size_t index) const { return items_[index]; }

 private:
  const T* items_ = nullptr;
  size_t size_ = 0;
};

enum TensorFlag : uint32_t {
  kList = 1 << 0,
  kOptional = 1 << 1,
  kSaved = 1 << 2,       // the node keeps it
  kSavedShape = 1 << 3,  // the node keeps its shape and dtype
  kBoolean = 1 << 4,     // a formula's condition or result
  // Inputs.
  kShapeOnly = 1 << 5,   // its data is never read
  kPicksDType = 1 << 6,  // it takes part in choosing the kernel's dtype
  kKeepsDType = 1 << 7,  // skip_transform: it keeps its place too
  kConverts = 1 << 8,    // support_trans_dtype
  kMutated = 1 << 9,
  kDifferentiable = 1 << 10,  // the backward entry gives its gradient
  kZeroGrad = 1 << 11,
  kPicksPlace = 1 << 17,  // `kernel.backend` names it, or `invoke` passes on its place
  kAsGiven = 1 << 18,     // a formula's index or saved statistic, which is never converted
  kTruth = 1 << 19,       // a formula asks only whether each element is zero
  // Outputs.
  kIntermediate = 1 << 12,
  kView = 1 << 13,           // it shares the buffer of its `source`
  kInPlace = 1 << 14,        // an in-place function writes it to its `source`
  kGradientTaken = 1 << 15,  // the backward entry takes its gradient
  kGradientRule = 1 << 16,   // `output_grads` takes its gradient
  kAccumulates = 1 << 20,    // the kernel can add this gradient to a total
};

struct TensorSpec {
  const char* name;
  uint32_t flags = 0;
  // For an output: the input that it views, overwrites, or is the gradient of. Else -1.
  int source = -1;
  // For a formula's output that is a `cast`: its dtype, or the input whose dtype it has.
  DType dtype = DType::undefined;
  int dtype_like = -1;
  // A bit for each output that reads its elements.
  uint32_t readers = kAll;
  // If it is saved, a bit for each input whose gradient reads them.
  uint32_t later_readers = kAll;

  bool has(uint32_t any) const { return (flags & any) != 0; }
  constexpr TensorSpec read_for(uint32_t outputs) const {
    return {name, flags, source, dtype, dtype_like, outputs, later_readers};
  }
  constexpr TensorSpec saved_for(uint32_t inputs) const {
    return {name, flags, source, dtype, dtype_like, readers, inputs};
  }
  bool is_read_for(size_t output) const { return !has(kShapeOnly) && has_bit(readers, output); }
  bool is_saved_for(size_t input) const { return has(kSaved) && has_bit(later_readers, input); }

  static constexpr uint32_t kAll = ~uint32_t{0};
  static bool has_bit(uint32_t bits, size_t i) {
    return bits == kAll || (i < 32 && (bits >> i) & 1);
  }
};

// An attribute's type, with the dialect's synonyms merged.
enum class AttributeKind : uint8_t {
  kBool,
  kInt,
  kInt64,
  kFloat,
  kString,
  kScalar,
  kDtype,
  kPlace,
  kBools,
  kInts,
  kFloats,
  kStrings,
  kScalars,
};

struct AttributeSpec {
  const char* name;
  AttributeKind kind;
  const char* type;  // as in YAML
  const char* python_type;
  const char* default_value = nullptr;  // as in Python
};

// What an argument or an output of a gradient function is to the forward function.
struct Role {
  enum Origin { kOwn, kInput, kOutput, kAttribute, kOutputGrad, kInputGrad };

  // Only an attribute that the forward lacks is the gradient's own.
  Origin origin = kOwn;
  // Among the forward's inputs, outputs or attributes, and what the backward entry calls that one.
  int position = -1;
  const char* name = nullptr;
};

// One kernel's slots, without their type, so that choosing among kernels is compiled once.
struct KernelSlots {
  const char* name;
  // The layouts of the inputs, then of the outputs. Empty if all are dense.
  Span<Layout> layouts;
  const std::type_info* signature;
  // For each back end, one bit for each dtype that has a function.
  uint16_t dtypes[kMaxBackends] = {};

  bool has(Place place, DType dtype) const {
    return (dtypes[place.index()] >> static_cast<int>(dtype)) & 1;
  }
};

template <typename Function>
struct Kernel : KernelSlots {
  using Signature = Function;
  struct Instance {
    DType dtype;
    Function* function;
  };
  struct Row {
    Function* by_dtype[kDTypeCount] = {};
  };

  constexpr Kernel(const char* name, Span<Layout> layouts,
                   std::initializer_list<Instance> instances)
      : KernelSlots{name, layouts, &typeid(Function)} {
    for (const Instance& instance : instances) set(Place::cpu(), &on_cpu, instance);
  }

  void add(Place place, Instance instance) {
    if (!elsewhere) elsewhere = new Row[kMaxBackends];
    set(place, &elsewhere[place.index()], instance);
  }

  Function* get(Place place, DType dtype) const {
    const Row& row = place == Place::cpu() ? on_cpu : elsewhere[place.index()];
    return row.by_dtype[static_cast<int>(dtype)];
  }

 private:
  constexpr void set(Place place, Row* row, Instance instance) {
    row->by_dtype[static_cast<int>(instance.dtype)] = instance.function;
    dtypes[place.index()] |= 1 << static_cast<int>(instance.dtype);
  }

  Row on_cpu;
  Row* elsewhere = nullptr;
};

template <auto&... kernels>
inline constexpr KernelSlots* kernels_of[] = {&kernels...};

// One argument of a boxed call: a reference to a value of the parameter's own type.
class Value {
 public:
  template <typename T>
  explicit Value(const T& value) : address_(&value), type_(&typeid(T)) {}

  template <typename T>
  const T& as() const {
    return *static_cast<const T*>(checked(typeid(T)));
  }

 private:
  const void* checked(const std::type_info& wanted) const;

  const void* address_;
  const std::type_info* type_;
};

enum OpFlag : uint32_t {
  kGradient = 1 << 0,
  kFormula = 1 << 1,  // its kernel converts its own operands, of any dtype and strides
  kStrided = 1 << 2,
  kNative16Bit = 1 << 3,
  kPromotes = 1 << 4,  // no `data_type`: mixed floats give the wider
  kPromotesIntegers = 1 << 5,
  kWritesInPlace = 1 << 6,
  kKernelUpdates = 1 << 7,  // declared as `name_`: its kernel is given the input as the output
  kReturnsIntermediates = 1 << 8,
  kHasRule = 1 << 9,
  kInvokes = 1 << 10,
  kAutocastLow = 1 << 11,
  kAutocastFloat32 = 1 << 12,
  kPure = 1 << 13,  // its results depend on its arguments alone
  // Inputs broadcast, and each element of a result comes from those in the same position.
  kElementwise = 1 << 14,
  kInexactGradient = 1 << 15,  // its gradient is not its derivative, on purpose
  kSkipsInputs = 1 << 16,      // a call may read some inputs, and only the shapes of others
  kIndivisible = 1 << 17,      // its node computes every gradient at once
  kIntegersDiffer = 1 << 18,   // its formula tests `floating`
};

struct Shapes;

struct Op {
  const char* library;
  const char* name;
  uint32_t flags = 0;
  Span<TensorSpec> inputs;
  Span<AttributeSpec> attributes;
  Span<TensorSpec> outputs;
  Span<KernelSlots*> kernels;
  // Null unless the entry names its axes.
  const Shapes* shapes = nullptr;
  // For a generic infer_meta: for each output, a bit for each input that its shape is broadcast
  // from.
  uint64_t shaped_like[5] = {};
  // The function whose gradient this is, and the one that is its gradient.
  const char* forward = nullptr;
  const char* backward = nullptr;
  // For a gradient that fits its forward: one for each input, attribute and output, in that order.
  Span<Role> roles;
  // Why the backward entry or the rule that the YAML names was left out.
  const char* backward_fault = nullptr;
  const char* rule_fault = nullptr;
  const char* spmd_rule = nullptr;
  // The variant that returns the intermediates too, if this one does not.
  const Op* whole = nullptr;
  // The variant that hides them, if this one does not, and the one that overwrites no input.
  const Op* brief = nullptr;
  const Op* out_of_place = nullptr;
  // Calls the eager function. Takes inputs, attributes, then a Tensor* or TensorPointers for each
  // gradient. A forward function returns its outputs instead, each as a list.
  std::vector<TensorList> (*boxed)(const Value* arguments) = nullptr;
  // Calls the first kernel on the CPU, with nothing checked or prepared. Takes inputs, attributes,
  // then a Tensor* for each output. Null if the op has lists, views or writes.
  void (*boxed_kernel)(DType dtype, const Value* arguments) = nullptr;

  bool has(uint32_t any) const { return (flags & any) != 0; }
  bool returns(const TensorSpec& output) const {
    return !output.has(kIntermediate) || has(kReturnsIntermediates);
  }
  // Whether this output is an input that the op only updates, such as a running mean.
  bool is_state(const TensorSpec& output) const {
    return output.has(kView | kInPlace) && inputs[output.source].has(kMutated);
  }
  // Whether autocast converts this input.
  bool is_autocast(size_t input) const;
  // The input that an output is the gradient of. -1 if this is no gradient, or does not take it.
  int differentiated_input(size_t output) const;
};

// Makes ops known by name, for back ends to add kernels to.
struct Registration {
  explicit Registration(Span<const Op*> ops);

  Span<const Op*> ops;
  const Registration* next;
};

// Runs what OPWRIGHT_ON_LOAD has named in the libraries loaded so far.
void run_pending_setups();

// A tensor argument or a list of them, as a range.
class TensorArgument {
 public:
  TensorArgument(const Tensor& tensor) : tensor_(&tensor) {}
  TensorArgument(const TensorList& list) : list_(&list) {}

  size_t size() const { return tensor_ ? 1 : list_->size(); }
  const Tensor* begin() const { return tensor_ ? tensor_ : list_->data(); }
  const Tensor* end() const { return begin() + size(); }
  const Tensor& operator[](size_t index) const { return begin()[index]; }
  const Tensor& tensor() const { return *tensor_; }
  const TensorList& list() const { return *list_; }

 private:
  const Tensor* tensor_ = nullptr;
  const TensorList* list_ = nullptr;
};

// Where one output goes, or the members of a list output, as a range of pointers.
class OutputArgument {
 public:
  OutputArgument(Tensor* tensor) : tensor_(tensor) {}
  OutputArgument(const TensorPointers& list) : list_(&list) {}

  size_t size() const { return list_ ? list_->size() : 1; }
  Tensor* const* begin() const { return list_ ? list_->data() : &tensor_; }
  Tensor* const* end() const { return begin() + size(); }
  Tensor* operator[](size_t index) const { return begin()[index]; }
  // Marks a single output as not wanted. A list keeps its pointers.
  void drop() { tensor_ = nullptr; }

 private:
  Tensor* tensor_ = nullptr;
  const TensorPointers* list_ = nullptr;
};

std::vector<TensorList> box(std::initializer_list<TensorArgument> outputs);

template <typename Result, typename... Params>
Result result_of(Result (*function)(Params...));
template <auto function>
using ResultOf = decltype(result_of(function));

// The reverse of `box`.
template <typename Result>
struct Unboxed;

template <>
struct Unboxed<Tensor> {
  static Tensor from(TensorList* outputs) { return std::move((*outputs)[0]); }
};

template <>
struct Unboxed<TensorList> {
  static TensorList from(TensorList* outputs) { return std::move(*outputs); }
};

template <typename... Outputs>
struct Unboxed<std::tuple<Outputs...>> {
  static std::tuple<Outputs...> from(TensorList* outputs) {
    return from(outputs, std::index_sequence_for<Outputs...>());
  }
  template <size_t... I>
  static std::tuple<Outputs...> from(TensorList* outputs, std::index_sequence<I...>) {
    return {Unboxed<Outputs>::from(outputs + I)...};
  }
};

// Call in a catch block. Rethrows as one of opwright's errors, with the op's name in front.
[[noreturn]] void rethrow_from(const Op& op);

}  // namespace opwright::detail
