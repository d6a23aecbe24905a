// What opwright/_call needs: an op's descriptor, stand-ins for inferring shapes, and the pullback.
#include "autograd/pull_back.h"
#include "core/backends.h"
#include "core/tensor_memory.h"
#include "opwright/detail/axes.h"
#include "python/op_function.h"
#include "python/values.h"

namespace opwright::python {
namespace {

using namespace detail;

// In the order of the enums.
constexpr const char* kKinds[] = {"bool",    "int",      "int64_t", "float",  "str",
                                  "Scalar",  "DataType", "Place",   "bool[]", "int[]",
                                  "float[]", "str[]",    "Scalar[]"};
constexpr const char* kOrigins[] = {"own",       "input",       "output",
                                    "attribute", "output_grad", "input_grad"};

nb::object text_or_none(const char* text) { return text ? nb::object(nb::str(text)) : nb::none(); }

nb::list describe_tensors(const Op& op, Span<TensorSpec> specs) {
  nb::list tensors;
  for (const TensorSpec& spec : specs) {
    if (!op.returns(spec)) continue;
    nb::dict entry;
    entry["name"] = spec.name;
    entry["is_list"] = spec.has(kList);
    entry["optional"] = spec.has(kOptional);
    entry["differentiable"] =
        spec.has(kDifferentiable | kZeroGrad | kGradientTaken | kGradientRule);
    entry["shape_only"] = spec.has(kShapeOnly);
    entry["saved"] = spec.has(kSaved);
    entry["picks_place"] = spec.has(kPicksPlace);
    entry["picks_dtype"] = spec.has(kPicksDType);
    entry["keeps_dtype"] = spec.has(kKeepsDType | kAsGiven);
    entry["is_truth"] = spec.has(kBoolean | kTruth);
    entry["mutated"] = spec.has(kMutated);
    entry["intermediate"] = spec.has(kIntermediate);
    const char* source = spec.source < 0 ? nullptr : op.inputs[spec.source].name;
    entry["view_of"] = text_or_none(spec.has(kView) ? source : nullptr);
    entry["overwrites"] =
        text_or_none(spec.has(kInPlace) && op.has(kWritesInPlace) ? source : nullptr);
    entry["dtype"] = spec.dtype == DType::undefined ? nb::none() : to_python(spec.dtype);
    entry["dtype_like"] =
        text_or_none(spec.dtype_like < 0 ? nullptr : op.inputs[spec.dtype_like].name);
    tensors.append(entry);
  }
  return tensors;
}

// None if only `shapes` or its own infer_meta can tell.
nb::object shaped_like(const Op& op, size_t output) {
  const TensorSpec& spec = op.outputs[output];
  if (op.has(kGradient) && spec.source >= 0) return nb::make_tuple(spec.source);
  const uint64_t bits = output < std::size(op.shaped_like) ? op.shaped_like[output] : 0;
  if (!bits && !op.has(kElementwise)) return nb::none();
  nb::list inputs;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (!bits || (i < 64 && (bits >> i) & 1)) inputs.append(i);
  }
  return nb::tuple(inputs);
}

nb::list describe_kernels(const Op& op) {
  nb::list kernels;
  for (const KernelSlots* kernel : op.kernels) {
    nb::list layouts;
    for (const Layout layout : kernel->layouts) layouts.append(name_of(layout));
    for (size_t index = 0; index < place_count(); ++index) {
      const Place place = PlaceAccess::at(index);
      nb::list dtypes;
      for (size_t code = 1; code < kDTypeCount; ++code) {
        const auto dtype = static_cast<DType>(code);
        if (kernel->has(place, dtype)) dtypes.append(to_python(dtype));
      }
      if (dtypes.size())
        kernels.append(nb::make_tuple(kernel->name, place.name(), layouts, dtypes));
    }
  }
  return kernels;
}

nb::object describe_shapes(const Op& op) {
  if (!op.shapes) return nb::none();
  const Shapes& shapes = *op.shapes;
  const auto name_of_axis = [&](int axis) { return axis < 0 ? nullptr : shapes.axes[axis].name; };
  nb::list axes, tensors;
  nb::dict rules;
  for (const AxisSpec& axis : shapes.axes) {
    const int64_t least = std::max<int64_t>(axis.read_at + 1, (axis.flags & kNotEmpty) != 0);
    axes.append(nb::make_tuple(axis.name, (axis.flags & kSplits) != 0, least));
  }
  for (const SizeRule& rule : shapes.rules) rules[name_of_axis(rule.axis)] = rule.text;
  for (size_t index = 0; index < shapes.tensors.size(); ++index) {
    const size_t inputs = op.inputs.size();
    if (index >= inputs && !op.returns(op.outputs[index - inputs])) continue;
    const ShapeSpec& spec = shapes.tensors[index];
    nb::list shape, factors;
    for (int i = 0; i < spec.count; ++i) {
      if (!spec.continues(i)) shape.append(factors = nb::list());
      factors.append(name_of_axis(spec.axes[i]));
    }
    tensors.append(nb::make_tuple(shape, text_or_none(name_of_axis(spec.positions_on))));
  }
  return nb::make_tuple(axes, rules, tensors);
}

nb::list describe_attributes(const Binding& binding, const Parameters& parameters) {
  const Leniency& leniency = binding.leniency;
  nb::list attributes;
  int position = binding.op->inputs.size();
  for (const AttributeSpec& each : binding.op->attributes) {
    nb::list aliases;
    for (const char* alias : leniency.aliases) {
      if (alias && position == leniency.aliased) aliases.append(alias);
    }
    const nb::handle fallback = parameters.default_of(position);
    nb::dict entry;
    entry["name"] = each.name;
    entry["type"] = each.type;
    entry["kind"] = kKinds[static_cast<int>(each.kind)];
    entry["has_default"] = fallback.is_valid();
    if (fallback) entry["default"] = fallback;
    entry["aliases"] = nb::tuple(aliases);
    entry["none_means_all"] = position++ == leniency.axes;
    attributes.append(entry);
  }
  return attributes;
}

nb::object descriptor_of(nb::handle function) {
  const Binding* binding = binding_of(function);
  return binding ? nb::object(nb::capsule(binding->op, "opwright.Op")) : nb::none();
}

nb::dict describe(const nb::capsule& descriptor) {
  const Op& op = *static_cast<const Op*>(descriptor.data("opwright.Op"));
  const Binding& binding = *binding_of(function_of(op));
  const Parameters& parameters = parameters_of(function_of(op));
  nb::list roles;
  for (const Role& role : op.roles) {
    roles.append(nb::make_tuple(kOrigins[role.origin], role.position, text_or_none(role.name)));
  }
  nb::dict fields;
  fields["library"] = op.library;
  fields["name"] = op.name;
  fields["doc"] = binding.doc;
  fields["inputs"] = describe_tensors(op, op.inputs);
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    fields["inputs"][i]["has_default"] = parameters.default_of(i).is_valid();
    fields["inputs"][i]["takes_number"] = i < 64 && (binding.leniency.numbers >> i) & 1;
    fields["inputs"][i]["is_autocast"] = op.is_autocast(i);
  }
  fields["attributes"] = describe_attributes(binding, parameters);
  fields["outputs"] = describe_tensors(op, op.outputs);
  for (size_t i = 0, shown = 0; i < op.outputs.size(); ++i) {
    if (op.returns(op.outputs[i])) fields["outputs"][shown++]["shaped_like"] = shaped_like(op, i);
  }
  fields["promotes_integers"] = op.has(kPromotesIntegers);
  fields["integers_differ"] = op.has(kIntegersDiffer);
  fields["kernels"] = describe_kernels(op);
  fields["forward"] = text_or_none(op.forward);
  fields["backward"] = text_or_none(op.backward);
  fields["roles"] = roles;
  fields["whole"] = (op.whole ? *op.whole : op).name;
  fields["brief"] = (op.brief ? *op.brief : op).name;
  fields["out_of_place"] = text_or_none(op.out_of_place ? op.out_of_place->name : nullptr);
  fields["has_composite"] = op.has(kHasRule);
  fields["autocast"] = op.has(kAutocastLow)       ? "low"
                       : op.has(kAutocastFloat32) ? "float32"
                                                  : "inputs";
  fields["invokes"] = op.has(kInvokes);
  fields["has_formula"] = op.has(kFormula);
  fields["elementwise"] = op.has(kElementwise);
  fields["shapes"] = describe_shapes(op);
  fields["pure"] = op.has(kPure);
  fields["inexact_gradient"] = op.has(kInexactGradient);
  fields["spmd_rule"] = text_or_none(op.spmd_rule);
  return fields;
}

nb::object promote_dtypes(nb::handle first, nb::handle second) {
  DType a, b;
  bridge().read({"promote", "a dtype"}, first, &a);
  bridge().read({"promote", "a dtype"}, second, &b);
  return to_python(promote(a, b));
}

// On meta, but with a storage of its own, by which its views are known.
nb::object stand_in(nb::handle shape, nb::handle dtype) {
  Tensor tensor = hollow(meta_from_python("stand_in", shape, dtype), Place::meta());
  impl(tensor).storage = Ref<Storage>(new Storage);
  return bridge().wrap(std::move(tensor));
}

nb::tuple pull_back_lists(nb::handle outputs, nb::handle inputs, nb::handle seeds,
                          bool create_graph) {
  const auto read = [](nb::handle list) {
    return bridge().tensors({"grad", "an argument"}, list, false);
  };
  const HostLockScope holds_lock(true);
  return to_objects(pull_back(read(outputs), read(inputs), read(seeds), create_graph));
}

}  // namespace

void bind_calls(nb::module_& module) {
  module.def("descriptor_of", descriptor_of, nb::arg().none());
  module.def("describe", describe);
  module.def("promote", promote_dtypes);
  module.def("stand_in", stand_in);
  module.def("pull_back", pull_back_lists);
}

}  // namespace opwright::python
