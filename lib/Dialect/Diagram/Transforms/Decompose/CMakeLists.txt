ncd_add_library(NCDDiagramDecompose
  Calls.cpp
  Contestants.cpp
  Decompose.cpp
  Experts.cpp
  Gates.cpp
  Inverse.cpp
  LogSumExp.cpp
  Lookups.cpp
  MapParts.cpp
  Picks.cpp
  Segments.cpp
  TopK.cpp
  Uniform.cpp
  LINK NCDDiagramBuild
)
