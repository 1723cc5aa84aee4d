ncd_add_library(NCDReverse
  Adjoint.cpp
  Derivatives.cpp
  Invariance.cpp
  Reverse.cpp
  Saving.cpp
  Steps.cpp
  LINK NCDLinalgToDiagram NCDSchedule
)
