# The package, which works from the build tree too: PYTHONPATH=build/python
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND AND SKBUILD)
  message(FATAL_ERROR "Python's headers are missing: apt-get install python3-dev")
elseif(NOT Python_FOUND)
  message(STATUS "No headers of Python 3.10 or later: building without the Python package")
  return()
endif()

add_library(kerntap-python MODULE native.c)
target_link_libraries(kerntap-python PRIVATE libkerntap Python::Module)
kerntap_sanitize(kerntap-python)
set_target_properties(kerntap-python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/kerntap BUILD_RPATH_USE_ORIGIN ON)

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} kerntap/*.py*)
foreach(module ${modules} kerntap/py.typed)
  configure_file(${module} ${module} COPYONLY)
endforeach()
