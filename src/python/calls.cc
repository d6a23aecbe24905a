// Hands an op's descriptor to opwright.schema.
#include "core/backends.h"
#include "python/core.h"

namespace opwright::python {
namespace {

using namespace detail;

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
    entry["mutated"] = spec.has(kMutated);
    entry["intermediate"] = spec.has(kIntermediate);
    const char* source = spec.source < 0 ? nullptr : op.inputs[spec.source].name;
    entry["view_of"] = text_or_none(spec.has(kView) ? source : nullptr);
    entry["overwrites"] =
        text_or_none(spec.has(kInPlace) && op.has(kWritesInPlace) ? source : nullptr);
    tensors.append(entry);
  }
  return tensors;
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

}  // namespace

nb::dict describe(const Op& op) {
  nb::list attributes;
  for (const AttributeSpec& each : op.attributes) {
    attributes.append(nb::make_tuple(each.name, each.type, text_or_none(each.default_value)));
  }
  nb::dict fields;
  fields["library"] = op.library;
  fields["name"] = op.name;
  fields["inputs"] = describe_tensors(op, op.inputs);
  fields["attributes"] = attributes;
  fields["outputs"] = describe_tensors(op, op.outputs);
  fields["kernels"] = describe_kernels(op);
  fields["forward"] = text_or_none(op.forward);
  fields["backward"] = text_or_none(op.backward);
  fields["has_composite"] = op.has(kHasRule);
  fields["autocast"] = op.has(kAutocastLow)       ? "low"
                       : op.has(kAutocastFloat32) ? "float32"
                                                  : "inputs";
  fields["invokes"] = op.has(kInvokes);
  fields["has_formula"] = op.has(kFormula);
  fields["pure"] = op.has(kPure);
  fields["spmd_rule"] = text_or_none(op.spmd_rule);
  return fields;
}

}  // namespace opwright::python
