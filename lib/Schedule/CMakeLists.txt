ncd_add_library(NCDSchedule
  Alternatives.cpp
  Hedges.cpp
  Loops.cpp
  Passes.cpp
  Pinner.cpp
  Pins.cpp
  Repacking.cpp
  Report.cpp
  Schedule.cpp
  Search.cpp
  Summaries.cpp
  Text.cpp
  Trials.cpp
  LINK NCDCost NCDDiagramDecompose NCDDiagramTransforms
)
