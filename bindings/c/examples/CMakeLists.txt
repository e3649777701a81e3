# cmake -S bindings/c/examples -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(pteron_examples C)

find_package(pteron 0.1 REQUIRED)

add_executable(digits digits.c)
target_link_libraries(digits PRIVATE pteron::pteron)

add_executable(digits_static digits.c)
target_link_libraries(digits_static PRIVATE pteron::static)

add_library(mine MODULE plugin.c)
target_link_libraries(mine PRIVATE pteron::headers m)
