# For `find_package(ipc_transports CONFIG)`. It has the targets ipc_transports::ipc_transports, which is
# the shared library, and ipc_transports::static. The installed files can be moved together.

if(TARGET ipc_transports::ipc_transports)
  return()
endif()

# /lib is often a link to /usr/lib.
get_filename_component(_ipc_transports_prefix "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_ipc_transports_prefix "${_ipc_transports_prefix}/../../.." ABSOLUTE)

add_library(ipc_transports::ipc_transports SHARED IMPORTED)
set_target_properties(ipc_transports::ipc_transports PROPERTIES
  IMPORTED_LOCATION "${_ipc_transports_prefix}/lib/@FILE@"
  IMPORTED_SONAME "@SONAME@"
  INTERFACE_INCLUDE_DIRECTORIES "${_ipc_transports_prefix}/include")

add_library(ipc_transports::static STATIC IMPORTED)
set_target_properties(ipc_transports::static PROPERTIES
  IMPORTED_LOCATION "${_ipc_transports_prefix}/lib/libipc_transports.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_ipc_transports_prefix}/include"
  INTERFACE_LINK_LIBRARIES "@SYSTEM@")

unset(_ipc_transports_prefix)
