ncd_tablegen(Decompose.td Decompose.inc -gen-pass-decls -name Decompose)
