# The files of the package that are not compiled: Python, the generator, headers, YAML and CMake.

include(CMakePackageConfigHelpers)

set(made "${CMAKE_BINARY_DIR}/configured")
file(CONFIGURE OUTPUT "${made}/_version.py"
     CONTENT "VERSION = \"@PROJECT_VERSION@\"\nABI = \"@OPWRIGHT_ABI@\"\n")
configure_file(cmake/opwright-config.cmake.in "${made}/cmake/opwright-config.cmake" @ONLY)
write_basic_package_version_file("${made}/cmake/opwright-config-version.cmake"
                                 COMPATIBILITY AnyNewerVersion)
_opwright_ship(copies "${made}" opwright
               _version.py cmake/opwright-config.cmake cmake/opwright-config-version.cmake)
_opwright_ship(copies "${PROJECT_SOURCE_DIR}" opwright
               cmake/opwright_add_library.cmake cmake/explain_failure.py cmake/launcher.py
               cmake/watch_inputs.py cmake/compile_options.txt)

function(ship_folder folder destination)
  set(base "${PROJECT_SOURCE_DIR}/${folder}")
  list(TRANSFORM ARGN PREPEND "${base}/")
  file(GLOB_RECURSE files RELATIVE "${base}" CONFIGURE_DEPENDS ${ARGN})
  _opwright_ship(copies "${base}" "${destination}" ${files})
  set(copies "${copies}" PARENT_SCOPE)
endfunction()

ship_folder(src/opwright opwright *.py *.pyi py.typed *.cc *.h)
ship_folder(gen/opwright_gen opwright_gen *.py *.j2 *.in py.typed)
ship_folder(src/include opwright/include *.h *.cuh)
ship_folder(src/cuda opwright/cuda *.cu)
ship_folder(yaml opwright/yaml [!.]*.yaml [!.]*.yml)

# The private headers of the handler that opwright.jax compiles on first use.
_opwright_ship(copies "${PROJECT_SOURCE_DIR}/src" opwright/jax/native
               autograd/pull_back.h call/invocation.h call/primitives.h core/allocator.h
               core/backends.h core/draw_scope.h core/float_mode.h core/output_scope.h
               core/tensor_memory.h cpu/copy.h cuda/device.h)

# The generated headers that users include.
get_target_property(headers opwright _OPWRIGHT_GENERATED)
list(FILTER headers INCLUDE REGEX "^([a-z_]*api[a-z_]*|dygraph_[a-z_]*)\\.h$")
_opwright_ship(copies "${CMAKE_BINARY_DIR}/generated/opwright" opwright/include/opwright ${headers})

add_custom_target(opwright_files ALL DEPENDS ${copies})
add_dependencies(opwright_files opwright_codegen)
