#   cmake -S . -B build -Dopwright_DIR="$(opwright cmake-dir)"
#   cmake --build build && build/backward
cmake_minimum_required(VERSION 3.25)
project(backward LANGUAGES CXX)

find_package(opwright CONFIG REQUIRED)
opwright_add_library(curves YAML ops.yaml NO_PYTHON)

add_executable(backward main.cc)
target_link_libraries(backward PRIVATE curves)
