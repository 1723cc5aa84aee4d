ncd_add_library(NCDDiagramAnalysis
  AxisSizes.cpp
  AxisUses.cpp
  Derivation.cpp
  Drift.cpp
  FloatRange.cpp
  NominalSizes.cpp
  Pieces.cpp
  Replacements.cpp
  Sensitivity.cpp
  LINK NCDDiagram NCDSupport
)
add_subdirectory(Cost)
