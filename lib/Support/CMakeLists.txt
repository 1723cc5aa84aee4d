ncd_add_library(NCDSupport IndexAlgebra.cpp Interval.cpp Odometer.cpp ScanLoop.cpp)
