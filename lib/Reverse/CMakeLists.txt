ncd_add_library(NCDReverse
  Adjoint.cpp
  Batches.cpp
  Derivatives.cpp
  Invariance.cpp
  Normalisers.cpp
  Reverse.cpp
  Saving.cpp
  Scales.cpp
  Scans.cpp
  Steps.cpp
  LINK NCDLinalgToDiagram NCDSchedule
)
