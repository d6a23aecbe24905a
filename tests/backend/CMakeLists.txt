# A back end for the tests in this folder, and two libraries beside it.
cmake_minimum_required(VERSION 3.25)
project(backend LANGUAGES CXX)

find_package(opwright CONFIG REQUIRED)
find_package(Threads REQUIRED)

# The places toy:0 and toy:1, their kernels, and some ops of their own.
opwright_add_library(toy YAML yaml/toy.yaml SOURCES src/device.cc src/kernels.cc src/own_ops.cc)
target_link_libraries(toy PRIVATE Threads::Threads)
# Knows nothing of toy, which adds a kernel to its op.
opwright_add_library(guest YAML yaml/guest.yaml)
# The least that a back end can be: no ops and no kernels.
opwright_add_library(bare YAML yaml/bare.yaml SOURCES src/bare.cc)
