cmake_minimum_required(VERSION 3.13)
project(consumer C CXX)

find_package(PkgConfig REQUIRED)
pkg_check_modules(weir REQUIRED IMPORTED_TARGET weir)

add_library(weir_static INTERFACE)
target_include_directories(weir_static INTERFACE ${weir_INCLUDE_DIRS})
target_link_libraries(weir_static INTERFACE -l:libweir.a -Wl,--as-needed ${weir_STATIC_LDFLAGS})

configure_file(app.c app.cpp COPYONLY)
foreach(language c cpp)
  add_executable(${language}-shared app.${language})
  target_link_libraries(${language}-shared PkgConfig::weir)
  add_executable(${language}-static app.${language})
  target_link_libraries(${language}-static weir_static)
endforeach()
