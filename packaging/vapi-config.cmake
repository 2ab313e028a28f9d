# find_package(vapi) defines the target vapi::vapi.
get_filename_component(_vapi_dir "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_vapi_prefix "${_vapi_dir}/../../.." ABSOLUTE)

if(NOT TARGET vapi::vapi)
  add_library(vapi::vapi SHARED IMPORTED)
  set_target_properties(vapi::vapi PROPERTIES
    IMPORTED_LOCATION "${_vapi_prefix}/lib/libvapi.so"
    IMPORTED_SONAME libvapi.so
    INTERFACE_INCLUDE_DIRECTORIES "${_vapi_prefix}/include")
endif()

unset(_vapi_dir)
unset(_vapi_prefix)
