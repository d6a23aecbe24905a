cmake_minimum_required(VERSION 3.25)

file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(opwright VERSION ${version} LANGUAGES CXX)

option(OPWRIGHT_OPENMP "Use several threads, if the compiler has OpenMP" ON)
option(OPWRIGHT_CUDA "Give the standard formulas CUDA kernels, which needs nvcc" OFF)
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(abi_header src/include/opwright/detail/abi.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${abi_header} pyproject.toml)
file(STRINGS ${abi_header} OPWRIGHT_ABI REGEX "kAbi\\[\\] = ")
string(REGEX REPLACE ".*\"(.+)\".*" "\\1" OPWRIGHT_ABI "${OPWRIGHT_ABI}")

set_property(GLOBAL PROPERTY OPWRIGHT_GENERATOR "${PROJECT_SOURCE_DIR}/gen/opwright_gen")
set_property(GLOBAL PROPERTY OPWRIGHT_BUILT_AGAINST "${PROJECT_VERSION}:${OPWRIGHT_ABI}")
set_property(GLOBAL PROPERTY OPWRIGHT_CUDA_DRIVER "${PROJECT_SOURCE_DIR}/src/cuda/driver.cu")
include(cmake/opwright_add_library.cmake)
_opwright_find_python(ON)
include(cmake/openblas.cmake)

# The runtime and the standard ops: one shared library, which links no Python.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
list(FILTER sources EXCLUDE REGEX "/src/(python|opwright/jax/native)/[^/]*$")
if(OPWRIGHT_CUDA)
  set(cuda CUDA)
endif()
opwright_add_library(opwright YAML yaml SOURCES ${sources} PACKAGE opwright.ops STRICT ${cuda})
target_include_directories(opwright PUBLIC src/include PRIVATE src)
target_link_libraries(opwright PRIVATE opwright_openblas)
target_compile_options(opwright PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
# Some loops stay scalar for some dtypes, and clang would warn of each.
target_compile_options(opwright PRIVATE $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # It lacks `#pragma GCC unroll`, which is only a hint.
  target_compile_options(opwright PRIVATE -Wno-unknown-pragmas)
endif()
# A family of ops compiles as one unit, so that its headers are read once. GCC takes the files that
# a unit includes for headers, and would warn of their anonymous namespaces.
set_target_properties(opwright PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_compile_options(opwright PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
foreach(source IN LISTS sources)
  if(source MATCHES "/src/ops/([^/]+)/[^/]+$" AND NOT CMAKE_MATCH_1 STREQUAL "common")
    set_property(SOURCE "${source}" PROPERTY UNITY_GROUP ${CMAKE_MATCH_1})
  endif()
endforeach()
# Every call reads thread-local state several times, and descriptors make that a few instructions.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-mtls-dialect=gnu2 OPWRIGHT_HAS_TLS_DESCRIPTORS)
if(OPWRIGHT_HAS_TLS_DESCRIPTORS)
  set_property(SOURCE src/core/pool.cc src/core/thread_state.cc
               APPEND PROPERTY COMPILE_OPTIONS -mtls-dialect=gnu2)
endif()
if(OPWRIGHT_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(opwright PRIVATE OpenMP::OpenMP_CXX)
  endif()
endif()

file(GLOB core_sources CONFIGURE_DEPENDS src/python/*.cc)
nanobind_add_module(_core BACKEND_MODULE nanobind_backend NOMINSIZE ${core_sources})
target_include_directories(_core PRIVATE src)
target_link_libraries(_core PRIVATE opwright)
_opwright_set_compile_options(_core)
_opwright_place_in_package(_core opwright ops)
if(NOT APPLE)
  # What `opwright wheel` makes asks for the runtime by this name.
  target_link_options(_core PRIVATE LINKER:-soname,opwright_core.so)
endif()

if(SKBUILD)
  # An isolated build's packages move each time. With a copy, ccache still knows the bindings.
  file(COPY "${NB_DIR}/include/" DESTINATION "${CMAKE_BINARY_DIR}/nanobind")
  foreach(target IN ITEMS _core opwright_python)
    target_include_directories(${target} BEFORE PRIVATE "${CMAKE_BINARY_DIR}/nanobind")
  endforeach()
endif()

include(cmake/package.cmake)
