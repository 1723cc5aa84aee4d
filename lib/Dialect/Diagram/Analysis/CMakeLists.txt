ncd_add_library(NCDDiagramAnalysis
  AxisSizes.cpp
  AxisUses.cpp
  Derivation.cpp
  NominalSizes.cpp
  Pieces.cpp
  Ranges.cpp
  LINK NCDDiagram
)
add_subdirectory(Cost)
