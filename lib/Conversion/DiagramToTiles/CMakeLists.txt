ncd_add_library(NCDDiagramToTiles
  Interval.cpp
  Loops.cpp
  Subloops.cpp
  TileMath.cpp
  Transfers.cpp
  LINK NCDDiagramAnalysis
)
