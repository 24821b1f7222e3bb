cmake_minimum_required(VERSION 3.16)
project(outside C)
find_package(ftrail 0.1 REQUIRED)

add_executable(shared ../fixtures/api-0.1.c)
target_link_libraries(shared ftrail::ftrail ftrail::control)
add_executable(static ../fixtures/api-0.1.c)
target_link_libraries(static ftrail::static ftrail::control_static)
