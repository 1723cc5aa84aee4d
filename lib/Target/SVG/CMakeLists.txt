ncd_add_library(NCDTargetSVG
  Calls.cpp
  Canvas.cpp
  Charts.cpp
  Circuit.cpp
  Clusters.cpp
  Fold.cpp
  Formula.cpp
  Glyphs.cpp
  Layout.cpp
  Merge.cpp
  Order.cpp
  Paint.cpp
  Shapes.cpp
  Shorten.cpp
  Translate.cpp
  LINK NCDDiagramAnalysis
)
