# Relocatable device code, part of it in a static library. Nothing here knows of Wavesmith.
cmake_minimum_required(VERSION 3.21)
project(shapes CXX)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(hip REQUIRED)

set_source_files_properties(main.hip shapes.hip PROPERTIES LANGUAGE CXX)
add_library(shapes STATIC shapes.hip)
target_compile_options(shapes PUBLIC -fgpu-rdc)
target_link_options(shapes PUBLIC -fgpu-rdc)
target_link_libraries(shapes PUBLIC hip::device)

add_executable(program main.hip)
target_link_libraries(program PRIVATE shapes)
