# Finds rocprofiler-sdk's headers, and those of HSA and HIP that they include.
option(KERNTAP_ROCM "Build the ROCm back end if rocprofiler-sdk's headers are found" ON)
find_path(KERNTAP_ROCM_INCLUDE rocprofiler-sdk/rocprofiler.h
  HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES include)
find_program(KERNTAP_HIPCC hipcc HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin)

# Where the command looks for the SDK's library, after ROCM_PATH and LD_LIBRARY_PATH.
set(KERNTAP_ROCM_LIBRARY_FOLDERS "/opt/rocm/lib:/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}:/usr/lib64")
if(KERNTAP_ROCM AND KERNTAP_ROCM_INCLUDE)
  set(KERNTAP_HAVE_ROCM ON)
  get_filename_component(rocm_root ${KERNTAP_ROCM_INCLUDE} DIRECTORY)
  string(PREPEND KERNTAP_ROCM_LIBRARY_FOLDERS "${rocm_root}/lib:")
else()
  message(STATUS "No rocprofiler-sdk (ROCm 6.2 or later): building without the ROCm back end")
endif()

# kerntap_hip_program(NAME SOURCE) adds a program to the target hip-programs, which is built only on
# request. hipcc compiles it for this machine's GPUs, unless KERNTAP_HIP_FLAGS has --offload-arch.
set(KERNTAP_HIP_FLAGS "" CACHE STRING "More flags for hipcc")
add_custom_target(hip-programs)
function(kerntap_hip_program name source)
  if(NOT KERNTAP_HIPCC)
    return()
  endif()
  add_custom_target(build-${name} BYPRODUCTS ${name} VERBATIM
    COMMAND ${KERNTAP_HIPCC} -O2 -std=c++17 -pthread ${KERNTAP_HIP_FLAGS}
            -o ${CMAKE_CURRENT_BINARY_DIR}/${name} ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  add_dependencies(hip-programs build-${name})
endfunction()
