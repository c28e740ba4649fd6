# A driver with counters and graphs, which leaves all else to a copy of the usual double.
get_target_property(sources double-cuda SOURCES)
list(TRANSFORM sources PREPEND ../)
add_library(double-cuda-base SHARED ${sources})
add_library(double-cuda-counting SHARED driver.c profiler.c sampler.c)
target_link_libraries(double-cuda-base PRIVATE ${KERNTAP_CUPTI_LIBRARY})
target_link_libraries(double-cuda-counting PUBLIC double-cuda-base)
foreach(target double-cuda-base double-cuda-counting)
  target_link_libraries(${target} PUBLIC kt_cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
  target_include_directories(${target} SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/src/vendor/empty)
  target_link_options(${target} PRIVATE LINKER:--no-as-needed LINKER:-Bsymbolic)
  set_target_properties(${target} PROPERTIES
    C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
set_target_properties(double-cuda-counting PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
# It answers for CUPTI's version, and so the real one's companion is looked for beside it.
cmake_path(REPLACE_FILENAME KERNTAP_CUPTI_LIBRARY libnvperf_host.so OUTPUT_VARIABLE nvperf)
file(CREATE_LINK ${nvperf} ${CMAKE_CURRENT_BINARY_DIR}/libnvperf_host.so SYMBOLIC)
kerntap_program(counting-script SOURCES script.c LINK double-cuda-counting)
