# Links a model into a C++ program, as a shared library. Needs occ and its Python on the PATH.
#   cmake -B build && cmake --build build && build/classify < build/cross.txt
cmake_minimum_required(VERSION 3.20)
project(classify CXX)

find_program(OCC occ REQUIRED)
find_program(PYTHON python3 REQUIRED)
set(OCC_TARGET host CACHE STRING "The CPUs to compile models for: see `occ targets`")

# Makes NAME a library that other targets can link, with NAME.h on their include path.
function(add_occ_library name model)
  set(stem "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  set(library "${stem}${CMAKE_SHARED_LIBRARY_SUFFIX}")
  add_custom_command(
    OUTPUT "${library}" "${stem}.h"
    COMMAND "${OCC}" compile "${model}" -o "${library}" --target "${OCC_TARGET}"
            --depfile "${stem}.d" --quiet
    DEPENDS "${model}"
    DEPFILE "${stem}.d"
    VERBATIM)
  add_custom_target(compile_${name} DEPENDS "${library}")
  add_library(${name} SHARED IMPORTED)
  set_target_properties(${name} PROPERTIES
    IMPORTED_LOCATION "${library}"
    INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}")
  add_dependencies(${name} compile_${name})
endfunction()

set(model "${CMAKE_CURRENT_BINARY_DIR}/shapes.onnx")
set(generator "${CMAKE_CURRENT_SOURCE_DIR}/../make_model.py")
add_custom_command(OUTPUT "${model}" COMMAND "${PYTHON}" "${generator}" DEPENDS "${generator}" VERBATIM)
add_occ_library(shapes "${model}")

add_executable(classify classify.cpp)
target_compile_features(classify PRIVATE cxx_std_17)
target_link_libraries(classify PRIVATE shapes)
