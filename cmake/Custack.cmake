# Runs every compile and link of this folder and those below it through `custack wrap`, and puts
# custack.h on their include path. SPDX-License-Identifier: MIT
#
#   include(Custack.cmake)                                          # anywhere after project()
#   cmake -DCMAKE_PROJECT_INCLUDE=/full/path/to/Custack.cmake ...   # or this, with no change to the project
#
# CUSTACK_EXECUTABLE    the program; by default it is looked for on the PATH
# CUSTACK_CONFIG        the custack.toml; by default the nearest one at or above this source folder
# CUSTACK_FIX           if true, each kernel's bound is written into the binary, so that it needs no stack limit
# CUSTACK_WRAP_OPTIONS  more options for `custack wrap`, such as --deny
#
# `custack cmake` prints this file. It needs CMake 3.19, and a Ninja or Makefile generator.

include_guard(DIRECTORY)

if(CMAKE_VERSION VERSION_LESS 3.19)
  message(FATAL_ERROR "custack's module needs CMake 3.19 or later")
endif()

find_program(CUSTACK_EXECUTABLE custack DOC "The custack program" REQUIRED)

function(_custack_write_header folder)
  execute_process(COMMAND "${CUSTACK_EXECUTABLE}" header OUTPUT_VARIABLE header COMMAND_ERROR_IS_FATAL ANY)
  # This leaves the file alone if it is up to date, so that nothing is rebuilt.
  file(CONFIGURE OUTPUT "${folder}/custack.h" CONTENT "@header@" @ONLY)
endfunction()

# The compiler runs in the build folder, from where custack would not find the sources' configuration.
function(_custack_find_config result)
  set(folder "${CMAKE_CURRENT_SOURCE_DIR}")
  set(previous "")
  while(NOT EXISTS "${folder}/custack.toml" AND NOT "${folder}" STREQUAL "${previous}")
    set(previous "${folder}")
    get_filename_component(folder "${folder}" DIRECTORY)
  endwhile()
  if(CUSTACK_CONFIG)
    get_filename_component(config "${CUSTACK_CONFIG}" ABSOLUTE)
  elseif(EXISTS "${folder}/custack.toml")
    set(config "${folder}/custack.toml")
  else()
    set(config "")
  endif()
  set(${result} "${config}" PARENT_SCOPE)
endfunction()

# The launcher that CMake would use for a rule: the target's, its folder's, or the global one.
function(_custack_rule_launcher result target folder property)
  get_property(launcher TARGET ${target} PROPERTY ${property})
  if(NOT launcher)
    get_property(launcher DIRECTORY "${folder}" PROPERTY ${property})
  endif()
  if(NOT launcher)
    get_property(launcher GLOBAL PROPERTY ${property})
  endif()
  set(${result} "${launcher}" PARENT_SCOPE)
endfunction()

# Any language may hold CUDA: Kokkos compiles it as CXX. A rule's launcher comes before all others, as custack must:
# inside ccache, it would not run on a cache hit. It is also the only one that reaches the device link.
function(_custack_wrap_target target folder wrap)
  list(JOIN wrap "\" \"" quoted)
  foreach(property RULE_LAUNCH_COMPILE RULE_LAUNCH_LINK)
    _custack_rule_launcher(inner ${target} "${folder}" ${property})
    # Only at the start of a command does the shell take NAME=VALUE.
    if(inner MATCHES "^ *[A-Za-z_][A-Za-z0-9_]*=")
      set(inner "env ${inner}")
    endif()
    set_property(TARGET ${target} PROPERTY ${property} "\"${quoted}\" ${inner}")
  endforeach()
endfunction()

function(_custack_cannot_judge wrap what)
  set(level WARNING)
  if(";${wrap};" MATCHES ";--deny;")
    set(level SEND_ERROR)
  endif()
  message(${level} "custack can't judge ${what}. Use enable_language(CUDA), or run `custack check` on what is built.")
endfunction()

# FindCUDA runs nvcc from a script for each source, which no launcher reaches. CMake has yet to generate those scripts.
function(_custack_wrap_findcuda folder wrap)
  get_property(build DIRECTORY "${folder}" PROPERTY BINARY_DIR)
  string(REGEX REPLACE "[][*?]" "?" build "${build}")
  file(GLOB_RECURSE templates "${build}/CMakeFiles/*.cmake.pre-gen")
  list(JOIN wrap "]==] [==[" quoted)
  set(nvcc [["${CUDA_NVCC_EXECUTABLE}"]])
  foreach(template IN LISTS templates)
    file(READ "${template}" script)
    string(REPLACE "COMMAND ${nvcc}" "COMMAND [==[${quoted}]==] ${nvcc}" script "${script}")
    if(NOT script MATCHES "==.wrap.==")
      _custack_cannot_judge("${wrap}" "what ${template} compiles")
    endif()
    file(WRITE "${template}" "${script}")
  endforeach()
endfunction()

function(_custack_wrap_folder folder wrap include_folder definition)
  if(COMMAND cuda_wrap_srcs)
    _custack_wrap_findcuda("${folder}" "${wrap}")
  endif()
  get_property(targets DIRECTORY "${folder}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(type TARGET ${target} PROPERTY TYPE)
    get_property(is_wrapped TARGET ${target} PROPERTY CUSTACK_WRAPPED)
    if(NOT is_wrapped AND NOT type MATCHES "^(INTERFACE_LIBRARY|UTILITY)$")
      set_property(TARGET ${target} PROPERTY CUSTACK_WRAPPED TRUE)
      set_property(TARGET ${target} APPEND PROPERTY INCLUDE_DIRECTORIES "${include_folder}")
      set_property(TARGET ${target} APPEND PROPERTY COMPILE_DEFINITIONS ${definition})
      _custack_wrap_target(${target} "${folder}" "${wrap}")
      get_property(sources TARGET ${target} PROPERTY SOURCES)
      if(sources MATCHES "${CMAKE_FILES_DIRECTORY}/[^;]*_intermediate_link")
        _custack_cannot_judge("${wrap}" "the device link that FindCUDA runs for ${target}")
      endif()
    endif()
  endforeach()
  get_property(children DIRECTORY "${folder}" PROPERTY SUBDIRECTORIES)
  foreach(child IN LISTS children)
    _custack_wrap_folder("${child}" "${wrap}" "${include_folder}" "${definition}")
  endforeach()
endfunction()

function(_custack_wrap_project)
  if(NOT CMAKE_GENERATOR MATCHES "Ninja|Makefiles")
    message(WARNING "custack can't wrap the compiler under ${CMAKE_GENERATOR}: run `custack check` on what is built")
  endif()
  set(wrap "${CUSTACK_EXECUTABLE}" wrap ${CUSTACK_WRAP_OPTIONS})
  if(CUSTACK_FIX)
    list(APPEND wrap --fix)
  endif()
  _custack_find_config(config)
  if(config)
    list(APPEND wrap --config "${config}")
  endif()
  # A fix rests on the stated facts, so a change to them must rebuild. Every generator does that for a new definition.
  set(definition "")
  if(config AND CUSTACK_FIX)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${config}")
    file(SHA1 "${config}" digest)
    set(definition "CUSTACK_CONFIG_${digest}")
  endif()
  set(include_folder "${CMAKE_BINARY_DIR}/custack-include")
  _custack_write_header("${include_folder}")
  # A later folder may still set a launcher for the whole build. EVAL fixes the arguments now.
  cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [==[${CMAKE_SOURCE_DIR}]==] CALL _custack_wrap_folder
    [==[${CMAKE_CURRENT_SOURCE_DIR}]==] [==[${wrap};--]==] [==[${include_folder}]==] [==[${definition}]==])")
endfunction()

# Only at the end of the folder are all its variables known.
cmake_language(DEFER CALL _custack_wrap_project)
