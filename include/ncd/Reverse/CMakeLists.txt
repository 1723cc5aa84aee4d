ncd_tablegen(Passes.td Passes.inc -gen-pass-decls -name Reverse)
