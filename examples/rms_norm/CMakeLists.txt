cmake_minimum_required(VERSION 3.25)
project(norms LANGUAGES CXX)

find_package(opwright CONFIG REQUIRED)
opwright_add_library(norms YAML yaml SOURCES src/infer_meta.cc src/kernels.cc src/composite.cc STRICT)
