find_package(Threads REQUIRED)

# These use LLVM's Support library, and leave it to the program to say which
# copy: two in one process would clash.
ncd_add_library(NCDBundle NO_MLIR
  Array.cpp
  Bundle.cpp
  BundleJSON.cpp
  Expr.cpp
  Npy.cpp
  Plan.cpp
  Support.cpp
  Tool.cpp
  LINK NCDLLVMHeaders Threads::Threads
)

ncd_add_library(NCDRuntime NO_MLIR
  CUDADevice.cpp
  CUDADriver.cpp
  Device.cpp
  Driver.cpp
  Executable.cpp
  SimulatorDevice.cpp
  LINK NCDBundle NCDSimulator Threads::Threads ${CMAKE_DL_LIBS}
)

# For a program without MLIR: LLVM's Support is linked in, and what it does not
# call (zlib, zstd, z3) is dropped, so the program needs no LLVM to run.
add_library(NCDStandaloneRuntime INTERFACE)
target_link_libraries(NCDStandaloneRuntime INTERFACE
  NCDRuntime NCDBundle LLVMSupport)
target_link_options(NCDStandaloneRuntime INTERFACE
  LINKER:--gc-sections LINKER:--as-needed)
set_property(GLOBAL APPEND PROPERTY NCD_LIBRARIES NCDStandaloneRuntime)
