ncd_add_library(NCDMapping
  Blocks.cpp
  Choices.cpp
  Covers.cpp
  Loops.cpp
  Mapping.cpp
  Products.cpp
  SharedMemory.cpp
  Transfers.cpp
  LINK NCDHardware
)
