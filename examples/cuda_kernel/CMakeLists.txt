cmake_minimum_required(VERSION 3.25)
project(sorting LANGUAGES CXX)

find_package(opwright CONFIG REQUIRED)
opwright_add_library(sorting YAML ops.yaml SOURCES src/sort_rows.cc src/sort_rows.cu CUDA STRICT)
