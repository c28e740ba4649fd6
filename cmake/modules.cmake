# Adds each folder directly below the given ones that has a CMakeLists.txt.
function(kerntap_add_folders)
  foreach(parent ${ARGN})
    file(GLOB lists CONFIGURE_DEPENDS ${parent}/*/CMakeLists.txt)
    foreach(list ${lists})
      get_filename_component(folder ${list} DIRECTORY)
      add_subdirectory(${folder})
    endforeach()
  endforeach()
endfunction()

function(kerntap_sanitize target)
  if(KERNTAP_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=${KERNTAP_SANITIZE} -fno-sanitize-recover=all
      -fno-omit-frame-pointer)
    # Beside ASan, GCC's shared UBSan ignores log_path, so its reports would go unseen.
    target_link_options(${target} PUBLIC -fsanitize=${KERNTAP_SANITIZE}
      "$<$<C_COMPILER_ID:GNU>:-static-libubsan;LINKER:--exclude-libs=libubsan.a>")
  endif()
endfunction()

# kerntap_module(NAME [EXCLUDE regex] LINK library...) makes the static library kt_NAME from the C
# files of this folder and those below it.
function(kerntap_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "EXCLUDE" "LINK")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
  if(module_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${module_EXCLUDE})
  endif()
  add_library(kt_${name} STATIC ${sources})
  target_compile_definitions(kt_${name} PRIVATE KT_VERSION="${PROJECT_VERSION}")
  target_link_libraries(kt_${name} PUBLIC ${module_LINK})
  kerntap_sanitize(kt_${name})
  set_property(GLOBAL APPEND PROPERTY KERNTAP_MODULES kt_${name})
endfunction()

# kerntap_program(NAME SOURCES file... [LINK library...]) builds an example, a benchmark or a test
# program into the build tree's twin of this folder.
function(kerntap_program name)
  cmake_parse_arguments(PARSE_ARGV 1 program "" "" "SOURCES;LINK")
  add_executable(${name} ${program_SOURCES})
  target_link_libraries(${name} PRIVATE ${program_LINK})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  # ASan checks the heap only if the program itself links it, so those that load the agent do.
  if(program_LINK MATCHES "kt_|libkerntap|OpenCL|double-")
    kerntap_sanitize(${name})
  endif()
endfunction()

# Every module, for targets that are defined before the last of them.
add_library(kt_all INTERFACE)
function(kerntap_link_all)
  get_property(modules GLOBAL PROPERTY KERNTAP_MODULES)
  target_link_libraries(kt_all INTERFACE ${modules})
endfunction()
cmake_language(DEFER CALL kerntap_link_all)
