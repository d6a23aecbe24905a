# One op for each behaviour of the dialect. test_dialect.py builds and runs it.
cmake_minimum_required(VERSION 3.25)
project(dialect LANGUAGES CXX)

find_package(opwright CONFIG REQUIRED)
opwright_add_library(dialect YAML yaml SOURCES src/infer_meta.cc src/kernels.cc src/rules.cc)
