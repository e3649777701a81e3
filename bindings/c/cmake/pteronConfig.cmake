# Defines pteron::pteron (shared where there is one), pteron::static, and pteron::headers for plugins.
if(TARGET pteron::pteron)
  return()
endif()
get_filename_component(_pteron_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(pteron::headers INTERFACE IMPORTED)
set_target_properties(pteron::headers PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_pteron_prefix}/include")

find_package(Threads REQUIRED)
add_library(pteron::static STATIC IMPORTED)
set_target_properties(pteron::static PROPERTIES
  IMPORTED_LOCATION "${_pteron_prefix}/lib/libpteron.a"
  INTERFACE_LINK_LIBRARIES "pteron::headers;Threads::Threads;${CMAKE_DL_LIBS};m")

set(_pteron_shared "${_pteron_prefix}/lib/libpteron${CMAKE_SHARED_LIBRARY_SUFFIX}")
if(EXISTS "${_pteron_shared}")
  add_library(pteron::pteron SHARED IMPORTED)
  set_target_properties(pteron::pteron PROPERTIES
    IMPORTED_LOCATION "${_pteron_shared}"
    INTERFACE_LINK_LIBRARIES pteron::headers)
else()
  add_library(pteron::pteron INTERFACE IMPORTED)
  set_target_properties(pteron::pteron PROPERTIES INTERFACE_LINK_LIBRARIES pteron::static)
endif()
unset(_pteron_shared)
unset(_pteron_prefix)
