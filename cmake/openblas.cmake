# The target opwright_openblas: the library of scipy-openblas32, copied into the package.
# Importing that package at run time instead would load it globally and capture SciPy's symbols.

_opwright_package_folder(scipy_openblas32 openblas)
file(GLOB openblas_libraries "${openblas}/lib/*.so*" "${openblas}/lib/*.dylib")
file(GLOB openblas_licence "${openblas}-*.dist-info/licenses/LICENSE*"
                           "${openblas}-*.dist-info/LICENSE*")
set(openblas_copy "${CMAKE_BINARY_DIR}/python/opwright/ops")
file(COPY ${openblas_libraries} DESTINATION "${openblas_copy}")
install(PROGRAMS ${openblas_libraries} DESTINATION opwright/ops)
install(FILES ${openblas_licence} DESTINATION opwright/ops RENAME OPENBLAS_LICENSE.txt)

add_library(opwright_openblas SHARED IMPORTED)
set_target_properties(opwright_openblas PROPERTIES
  IMPORTED_LOCATION "${openblas_copy}/libscipy_openblas${CMAKE_SHARED_LIBRARY_SUFFIX}")

# A copy, as an isolated build's packages move each time, which would rebuild everything.
file(COPY "${openblas}/include/" DESTINATION "${CMAKE_BINARY_DIR}/openblas")
set_source_files_properties(src/cpu/gemm.cc PROPERTIES
  INCLUDE_DIRECTORIES "${CMAKE_BINARY_DIR}/openblas")
