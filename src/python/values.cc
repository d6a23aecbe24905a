#include "python/values.h"

#include <array>

namespace opwright::python {
namespace {

nb::object convert(Scalar number) { return to_python(number); }
nb::object convert(DType dtype) { return to_python(dtype); }
nb::object convert(const std::string& text) { return nb::str(text.data(), text.size()); }
nb::object convert(Place place) {
  return place.defined() ? convert(std::string(place.name())) : nb::none();
}
nb::object convert(const IntArray& values) { return to_tuple(values); }

template <typename T>
nb::object convert(const std::vector<T>& values) {
  nb::list list;
  for (const auto& value : values) list.append(convert(value));
  return nb::tuple(list);
}

template <size_t Kind>
const void* read_as(ArgumentName name, nb::handle value, detail::Attribute* result) {
  auto& held = result->emplace<Kind>();
  bridge().read(name, value, &held);
  return &held;
}

template <size_t... Kinds>
constexpr auto readers_for(std::index_sequence<Kinds...>) {
  return std::array{&read_as<Kinds>...};
}

}  // namespace

const void* read_attribute(ArgumentName name, detail::AttributeKind kind, nb::handle value,
                           detail::Attribute* result) {
  static constexpr auto kReaders =
      readers_for(std::make_index_sequence<std::variant_size_v<detail::Attribute>>());
  return kReaders[static_cast<size_t>(kind)](name, value, result);
}

detail::Attribute attribute_from_python(ArgumentName name, detail::AttributeKind kind,
                                        nb::handle value) {
  detail::Attribute attribute;
  read_attribute(name, kind, value, &attribute);
  return attribute;
}

MetaTensor meta_from_python(const char* function, nb::handle shape, nb::handle dtype) {
  Shape sizes;
  DType type;
  bridge().read({function, "shape"}, shape, &sizes);
  bridge().read({function, "dtype"}, dtype, &type);
  return {sizes, type};
}

nb::tuple to_tuple(const IntArray& values) {
  nb::list list;
  for (const int64_t value : values) list.append(value);
  return nb::tuple(list);
}

nb::tuple to_objects(TensorList tensors) {
  nb::tuple objects = nb::steal<nb::tuple>(PyTuple_New(tensors.size()));
  for (size_t i = 0; i < tensors.size(); ++i) {
    PyTuple_SetItem(objects.ptr(), i, bridge().wrap(std::move(tensors[i])).release().ptr());
  }
  return objects;
}

nb::object attribute_to_python(const detail::Attribute& attribute) {
  return std::visit([](const auto& held) { return convert(held); }, attribute);
}

}  // namespace opwright::python
