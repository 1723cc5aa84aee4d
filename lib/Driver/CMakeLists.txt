ncd_add_library(NCDDriver
  Check.cpp
  Commands.cpp
  Compare.cpp
  Compiler.cpp
  Draw.cpp
  Explain.cpp
  Overlap.cpp
  Page.cpp
  Tune.cpp
  LINK NCDReverse NCDPipelines NCDReference NCDRuntime NCDTargetSVG
)
