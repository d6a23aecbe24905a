# opwright_add_library(<name> YAML <file or folder>... [SOURCES <file>...]
#                      [PACKAGE <dotted.name>] [CUDA] [STRICT] [NO_PYTHON])
#
# docs/cmake.md describes it. The includer sets the global properties OPWRIGHT_GENERATOR (the
# generator's folder), OPWRIGHT_BUILT_AGAINST ("version:abi") and OPWRIGHT_CUDA_DRIVER.

include_guard(GLOBAL)

# A macro, as nanobind reads FindPython's variables from its caller's scope.
macro(_opwright_find_python with_nanobind)
  # Without this, a newer `python3.N` elsewhere wins over the `python3` that comes first on PATH.
  set(Python_FIND_UNVERSIONED_NAMES FIRST)
  if(${with_nanobind})
    find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
    if(NOT COMMAND nanobind_add_module)
      _opwright_package_folder(nanobind _opwright_nanobind)
      # Skips a trial compilation, whose result serves only a library that split mode never builds.
      set(NB_HAS_MTLS_GNU2 "")
      find_package(nanobind 3.1 CONFIG REQUIRED HINTS "${_opwright_nanobind}/cmake")
      unset(NB_HAS_MTLS_GNU2)
    endif()
  else()
    find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  endif()
endmacro()

# Finds a Python package without importing it.
function(_opwright_package_folder package result)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
      "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "${Python_EXECUTABLE} has no package '${package}'. Install it, or choose "
                        "another interpreter with -DPython_EXECUTABLE=.")
  endif()
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

function(_opwright_set_compile_options target)
  target_compile_features(${target} PUBLIC cxx_std_17)
  set(listing "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/compile_options.txt")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${listing}")
  file(STRINGS "${listing}" options REGEX "^-")
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${options}>" $<$<CONFIG:>:-O3>)
  set_target_properties(${target} PROPERTIES VISIBILITY_INLINES_HIDDEN ON)
  if(SKBUILD_STATE STREQUAL "wheel" AND TARGET opwright::opwright)
    # A wheel names no folder of its author's, as __FILE__ and debug information would.
    get_property(generator GLOBAL PROPERTY OPWRIGHT_GENERATOR)
    get_filename_component(site "${generator}" DIRECTORY)
    foreach(folder "${site}" ${Python_INCLUDE_DIRS} "${CMAKE_SOURCE_DIR}" "${CMAKE_BINARY_DIR}")
      target_compile_options(${target} PRIVATE
        "$<$<COMPILE_LANGUAGE:CXX>:-ffile-prefix-map=${folder}=.>")
    endforeach()
  endif()
endfunction()

# Puts a target in its package, in the build tree and when installed. Its libraries are found in
# the folders given, relative to it.
function(_opwright_place_in_package target package_path)
  set(origin "$ORIGIN")
  if(APPLE)
    set(origin "@loader_path")
  endif()
  list(TRANSFORM ARGN PREPEND "${origin}/")
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "$<1:${CMAKE_BINARY_DIR}/python/${package_path}>"
    BUILD_RPATH_USE_ORIGIN ON
    INSTALL_RPATH "${ARGN}")
  # Python and other libraries know it by one name, whatever the configuration.
  foreach(configuration IN LISTS CMAKE_BUILD_TYPE CMAKE_CONFIGURATION_TYPES)
    string(TOUPPER "${configuration}" configuration)
    set_property(TARGET ${target} PROPERTY ${configuration}_POSTFIX "")
  endforeach()
  install(TARGETS ${target} LIBRARY DESTINATION "${package_path}")
endfunction()

# Copies files from under `base` into the package, in the build tree and when installed. Appends
# the copies to the list named by `result`, for a target to depend on.
function(_opwright_ship result base destination)
  foreach(file IN LISTS ARGN)
    set(copy "${CMAKE_BINARY_DIR}/python/${destination}/${file}")
    add_custom_command(OUTPUT "${copy}" DEPENDS "${base}/${file}" COMMENT "Copying ${file}"
      COMMAND "${CMAKE_COMMAND}" -E copy "${base}/${file}" "${copy}" VERBATIM)
    get_filename_component(folder "${destination}/${file}" DIRECTORY)
    install(FILES "${base}/${file}" DESTINATION "${folder}")
    list(APPEND ${result} "${copy}")
  endforeach()
  set(${result} "${${result}}" PARENT_SCOPE)
endfunction()

# Sets `paths` to the absolute files and folders, and `files` to the YAML files in them.
function(_opwright_find_yaml name paths files)
  foreach(path IN LISTS ARGN)
    get_filename_component(path "${path}" ABSOLUTE)
    if(IS_DIRECTORY "${path}")
      string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${path}")
      file(GLOB_RECURSE found CONFIGURE_DEPENDS
           "${pattern}/[!.]*.[yY][aA][mM][lL]" "${pattern}/[!.]*.[yY][mM][lL]")
    elseif(EXISTS "${path}")
      set(found "${path}")
    else()
      message(FATAL_ERROR "opwright_add_library(${name}): YAML names '${path}', which is missing.")
    endif()
    list(APPEND all_paths "${path}")
    list(APPEND all_files ${found})
  endforeach()
  if(NOT all_files)
    message(FATAL_ERROR "opwright_add_library(${name}): no .yaml or .yml file is in '${ARGN}'.")
  endif()
  set(${paths} "${all_paths}" PARENT_SCOPE)
  set(${files} "${all_files}" PARENT_SCOPE)
endfunction()

# Starts every build by removing the outputs whose inputs were replaced, which their dates may hide.
# Sets `command` to the script that does it, and that records what each output was made from.
function(_opwright_watch_inputs command)
  set(records "${CMAKE_BINARY_DIR}/opwright_inputs")
  set(watch "${Python_EXECUTABLE}" -IS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/watch_inputs.py"
            "${records}")
  set(${command} "${watch}" PARENT_SCOPE)
  if(TARGET opwright_check_inputs)
    return()
  endif()
  file(MAKE_DIRECTORY "${records}")
  # Other YAML may give other files, so the check may have to configure again.
  set(trigger "${records}.changed")
  set(touch "${CMAKE_COMMAND}" -E touch "${trigger}")
  if(CMAKE_GENERATOR MATCHES "Ninja")
    # Ninja first brings up to date whatever its own build file depends on.
    file(TOUCH "${trigger}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${trigger}")
    add_custom_target(opwright_check_inputs COMMAND ${watch} check ${touch}
      BYPRODUCTS "${trigger}" COMMENT "Checking for replaced files" VERBATIM)
  else()
    add_custom_target(opwright_check_inputs VERBATIM
      COMMAND ${watch} check "${CMAKE_COMMAND}" -S "${CMAKE_SOURCE_DIR}" -B "${CMAKE_BINARY_DIR}")
  endif()
endfunction()

# Adds the target <name>_codegen, and sets `outputs` to what it writes, relative to `folder`.
function(_opwright_add_codegen name folder yaml options outputs)
  _opwright_find_yaml(${name} paths files ${yaml})
  get_property(generator GLOBAL PROPERTY OPWRIGHT_GENERATOR)
  get_property(built_against GLOBAL PROPERTY OPWRIGHT_BUILT_AGAINST)
  get_property(standard_yaml GLOBAL PROPERTY OPWRIGHT_STANDARD_YAML)
  file(GLOB_RECURSE generator_files "${generator}/*.py" "${generator}/*.j2")
  set(inputs ${files} ${generator_files} ${standard_yaml})
  set(generate "${Python_EXECUTABLE}" "${generator}" generate ${paths} --name ${name}
               --out "${folder}" ${options})

  # Ninja must know every generated header, or a binary stays stale until a second build. The list
  # follows from the inputs, so a change to one configures again, within the same build.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${inputs})
  execute_process(COMMAND ${generate} --list-only
    OUTPUT_VARIABLE listed OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "opwright_add_library(${name}): the generator stopped; see above.")
  endif()
  list(TRANSFORM listed PREPEND "${folder}/" OUTPUT_VARIABLE byproducts)

  # A file that is removed, or added with an old date, makes no input newer except this list.
  list(JOIN inputs "\n" input_lines)
  file(CONFIGURE OUTPUT "${folder}.inputs" CONTENT "@input_lines@\n" @ONLY)

  set(stamp "${folder}.stamp")
  _opwright_watch_inputs(watch)
  add_custom_command(OUTPUT "${stamp}" BYPRODUCTS ${byproducts} DEPENDS ${inputs} "${folder}.inputs"
    COMMAND ${watch} record "${stamp}" "${folder}.inputs"
    COMMAND ${generate} --built-against "${built_against}"
    COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}"
    COMMENT "Generating the ops of ${name}" VERBATIM)
  add_custom_target(${name}_codegen DEPENDS "${stamp}")
  if(NOT CMAKE_GENERATOR MATCHES "Ninja")
    add_dependencies(${name}_codegen opwright_check_inputs)
  endif()
  set(${outputs} "${listed}" PARENT_SCOPE)
endfunction()

function(_opwright_add_module name package folder outputs)
  string(REPLACE "." "/" package_path "${package}")
  set(modules ${outputs})
  list(FILTER modules INCLUDE REGEX "\\.(pyi?|typed)$")
  list(FILTER outputs INCLUDE REGEX "^bindings.*\\.cc$")
  list(TRANSFORM outputs PREPEND "${folder}/")
  nanobind_add_module(${name}_python BACKEND_MODULE nanobind_backend NOMINSIZE ${outputs})
  target_link_libraries(${name}_python PRIVATE ${name})
  if(NOT APPLE)
    # A back end with no ops is never called by its extension, but must be loaded with it.
    target_link_options(${name}_python PRIVATE LINKER:--no-as-needed)
  endif()
  _opwright_set_compile_options(${name}_python)
  target_compile_options(${name}_python PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
  set_target_properties(${name}_python PROPERTIES OUTPUT_NAME _extension LINK_DEPENDS_NO_SHARED ON)
  _opwright_place_in_package(${name}_python "${package_path}" ${ARGN})

  _opwright_ship(copies "${folder}" "${package_path}" ${modules})
  add_custom_target(${name}_package DEPENDS ${copies})
  add_dependencies(${name}_package ${name}_codegen)
  add_dependencies(${name}_python ${name}_package)
endfunction()

# Libraries in different packages may share a name, and so their symbols. The loader would give the
# second one the first's file, for its soname; its inline variables, which GCC makes unique in the
# process; and under RTLD_GLOBAL its other symbols, unless their versions differ.
function(_opwright_keep_apart name package)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${package})
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fno-gnu-unique>)
  if(NOT APPLE)
    set(script "${CMAKE_CURRENT_BINARY_DIR}/generated/${name}.map")
    file(CONFIGURE OUTPUT "${script}" CONTENT "${package} { global: *; };\n")
    target_link_options(${name} PRIVATE "SHELL:-Xlinker \"--version-script=${script}\"")
  endif()
endfunction()

# Follows the compiler's and the linker's words on a missing function with its op and declaration,
# and records the files that each object was compiled from.
function(_opwright_add_launchers name folder)
  foreach(property CXX_COMPILER_LAUNCHER CXX_LINKER_LAUNCHER CUDA_COMPILER_LAUNCHER)
    get_property(launcher TARGET ${name} PROPERTY ${property})
    set_property(TARGET ${name} PROPERTY ${property} "${Python_EXECUTABLE}" -IS
      "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/launcher.py" "${folder}"
      "${CMAKE_BINARY_DIR}/opwright_inputs" ${launcher})
  endforeach()
endfunction()

# A macro, as a language can be enabled only outside any function.
macro(_opwright_enable_cuda)
  if(NOT CMAKE_CUDA_COMPILER AND "$ENV{CUDACXX}" STREQUAL "")
    _opwright_find_python(OFF)
    file(GLOB _opwright_toolkits "${Python_SITELIB}/nvidia/cu[0-9]*")
    find_program(CMAKE_CUDA_COMPILER nvcc
      PATHS ENV CUDA_PATH /usr/local/cuda ${_opwright_toolkits} PATH_SUFFIXES bin)
    if(NOT CMAKE_CUDA_COMPILER)
      message(FATAL_ERROR "opwright_add_library: CUDA needs NVIDIA's compiler, but there is no "
                          "nvcc. Run `pip install 'opwright[cuda]'`, or set CUDACXX.")
    endif()
  endif()
  # NVIDIA's Python packages have `lib` where nvcc looks for `lib64`.
  if("${CMAKE_CUDA_COMPILER};$ENV{CUDACXX}" MATCHES "([^;]*/nvidia/cu[0-9]+)/bin/nvcc")
    set(CMAKE_CUDA_FLAGS "$ENV{CUDAFLAGS} \"-L${CMAKE_MATCH_1}/lib\"" CACHE STRING "")
  endif()
  enable_language(CUDA)
endmacro()

function(_opwright_add_cuda name generated)
  get_property(driver GLOBAL PROPERTY OPWRIGHT_CUDA_DRIVER)
  target_sources(${name} PRIVATE ${generated} "${driver}")
  target_compile_features(${name} PRIVATE cuda_std_17)
  set(host -fwrapv $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
  target_compile_options(${name} PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xcompiler=$<JOIN:${host},$<COMMA>>>")
  # So that the library loads where there is no CUDA.
  set_target_properties(${name} PROPERTIES CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET default)
endfunction()

macro(opwright_add_library)
  if(";${ARGV};" MATCHES ";CUDA;" AND NOT CMAKE_CUDA_COMPILER_LOADED)
    _opwright_enable_cuda()
  endif()
  _opwright_add_library(${ARGV})
endmacro()

function(_opwright_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "CUDA;STRICT;NO_PYTHON" "PACKAGE" "YAML;SOURCES")
  set(usage "Call it as opwright_add_library(<name> YAML <file or folder>... [SOURCES <file>...] \
[PACKAGE <dotted.name>] [CUDA] [STRICT] [NO_PYTHON]).")
  set(word "[A-Za-z_][A-Za-z0-9_]*")
  list(REMOVE_ITEM ARG_KEYWORDS_MISSING_VALUES SOURCES)
  if(NOT name MATCHES "^[A-Za-z][A-Za-z0-9_]*$" OR name MATCHES "^(YAML|SOURCES)$")
    message(FATAL_ERROR "opwright_add_library: '${name}' cannot name a Python module and a C++ "
                        "namespace. ${usage}")
  elseif(ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "opwright_add_library(${name}): unknown argument "
                        "'${ARG_UNPARSED_ARGUMENTS}'. ${usage}")
  elseif(ARG_KEYWORDS_MISSING_VALUES OR NOT ARG_YAML)
    message(FATAL_ERROR "opwright_add_library(${name}): YAML is required, and YAML and PACKAGE "
                        "need a value. ${usage}")
  elseif(ARG_PACKAGE AND NOT ARG_PACKAGE MATCHES "^${word}(\\.${word})*$")
    message(FATAL_ERROR "opwright_add_library(${name}): PACKAGE '${ARG_PACKAGE}' is not a Python "
                        "package's name.")
  elseif(name STREQUAL "opwright" AND TARGET opwright::opwright)
    message(FATAL_ERROR "opwright_add_library: the name 'opwright' is the standard library's.")
  endif()
  foreach(source IN LISTS ARG_SOURCES)
    get_filename_component(path "${source}" ABSOLUTE)
    get_source_file_property(is_generated "${path}" GENERATED)
    if(NOT EXISTS "${path}" AND NOT is_generated AND NOT source MATCHES "\\$<")
      message(FATAL_ERROR "opwright_add_library(${name}): SOURCES names '${path}', which is "
                          "missing. ${usage}")
    elseif(IS_DIRECTORY "${path}")
      message(FATAL_ERROR "opwright_add_library(${name}): SOURCES names '${path}', which is a "
                          "folder. List its files, or use file(GLOB ... CONFIGURE_DEPENDS).")
    elseif((path MATCHES "\\.cu$" AND NOT CMAKE_CUDA_COMPILER_LOADED)
           OR (path MATCHES "\\.c$" AND NOT CMAKE_C_COMPILER_LOADED))
      message(FATAL_ERROR "opwright_add_library(${name}): SOURCES names '${path}', which CMake "
                          "would skip. For a .cu file, give this call CUDA. For a .c file, add C to "
                          "project(... LANGUAGES CXX).")
    endif()
  endforeach()
  if(NOT ARG_PACKAGE)
    set(ARG_PACKAGE ${name})
  endif()
  set(with_python ON)
  if(ARG_NO_PYTHON)
    set(with_python OFF)
  endif()
  _opwright_find_python(${with_python})

  set(root "${CMAKE_CURRENT_BINARY_DIR}/generated")
  set(folder "${root}/${name}")
  set(options "")
  if(ARG_STRICT)
    set(options --strict)
  endif()
  if(ARG_CUDA)
    list(APPEND options --cuda)
  endif()
  _opwright_add_codegen(${name} "${folder}" "${ARG_YAML}" "${options}" outputs)

  list(TRANSFORM outputs PREPEND "${folder}/" OUTPUT_VARIABLE units)
  set(loops ${units})
  set(on_cuda ${units})
  list(FILTER on_cuda INCLUDE REGEX "/cuda[_0-9]*\\.cu$")
  list(FILTER units INCLUDE REGEX "/(unit[_0-9]*|standard_infer_meta|on_values|cuda_kernels)\\.cc$")
  list(FILTER loops INCLUDE REGEX "/formulas[_0-9]*\\.cc$")
  # The layers only pass arguments along, and gain nothing from the slower levels.
  set_property(SOURCE ${units} APPEND PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O1>)
  set_property(SOURCE ${units} ${loops} APPEND PROPERTY COMPILE_OPTIONS
               -Wno-unused-parameter -Wno-missing-field-initializers)
  add_library(${name} SHARED ${loops} ${units} ${ARG_SOURCES})
  add_dependencies(${name} ${name}_codegen)
  target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${root}>")
  set_target_properties(${name} PROPERTIES _OPWRIGHT_GENERATED "${outputs}")
  _opwright_set_compile_options(${name})
  if(ARG_CUDA)
    _opwright_add_cuda(${name} "${on_cuda}")
  endif()
  if(NOT APPLE)
    # A kernel that nobody wrote fails the build, not the import.
    target_link_options(${name} PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic-functions)
  endif()
  if(TARGET opwright::opwright)
    target_link_libraries(${name} PUBLIC opwright::opwright)
    # The extension and programs call the library, even in a project that hides symbols by default.
    target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fvisibility=default>)
    _opwright_keep_apart(${name} ${ARG_PACKAGE})
    _opwright_add_launchers(${name} "${folder}")
  endif()

  if(with_python)
    string(REPLACE "." "/" package_path "${ARG_PACKAGE}")
    string(REGEX REPLACE "[^/]+" ".." up "${package_path}")
    _opwright_place_in_package(${name} "${package_path}" . "${up}/opwright/ops")
    _opwright_add_module(${name} ${ARG_PACKAGE} "${folder}" "${outputs}" . "${up}/opwright/ops")
  endif()
endfunction()
