// An Inspection as a context manager, which raises AssertionError for the faults that it saw.
#include "core/inspection/inspection.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "python/module.h"

namespace opwright::python {
namespace {

using namespace detail;

// In the order of their enums.
constexpr const char* kPoisons[] = {"nan", "high", "low"};
constexpr const char* kEdges[] = {"end", "start"};
constexpr const char* kOrders[] = {"forwards", "backwards", "stepped", "lockstep"};
constexpr const char* kVectorLevels[] = {"baseline", "avx2", "avx512"};

template <typename Enum, size_t N>
Enum named(std::string_view name, const char* const (&names)[N]) {
  const size_t position = std::find(names, names + N, name) - names;
  if (position == N) throw ValueError("Inspection: unknown condition '", std::string(name), "'");
  return static_cast<Enum>(position);
}

struct InspectionHandle {
  InspectionHandle(const char* poison, const char* edge, bool protects_inputs, int parts,
                   const char* order, const char* vector_level)
      : conditions{named<Poison>(poison, kPoisons),
                   named<GuardedEdge>(edge, kEdges),
                   protects_inputs,
                   std::max(parts, 1),
                   named<PartOrder>(order, kOrders),
                   std::min(named<VectorLevel>(vector_level, kVectorLevels), widest_vector_level)} {
  }

  void enter() { inspection.emplace(conditions); }

  // A fault explains any exception that followed it.
  void exit(const nb::args&) {
    std::string message;
    for (const std::string& fault : inspection.value().faults()) {
      message += (message.empty() ? "" : "; ") + fault;
    }
    suspects_race = inspection->suspects_race();
    inspection.reset();
    if (message.empty()) return;
    PyErr_SetString(PyExc_AssertionError, message.c_str());
    throw nb::python_error();
  }

  Conditions conditions;
  std::optional<Inspection> inspection;
  bool suspects_race = false;
};

}  // namespace

void bind_inspection(nb::module_& module) {
  nb::list levels;
  for (int i = 0; i <= static_cast<int>(widest_vector_level); ++i) levels.append(kVectorLevels[i]);
  module.attr("VECTOR_LEVELS") = nb::tuple(levels);
  nb::class_<InspectionHandle>(module, "Inspection")
      .def(nb::init<const char*, const char*, bool, int, const char*, const char*>())
      .def_ro("suspects_race", &InspectionHandle::suspects_race)
      .def("__enter__", &InspectionHandle::enter)
      .def("__exit__", &InspectionHandle::exit);
}

}  // namespace opwright::python
