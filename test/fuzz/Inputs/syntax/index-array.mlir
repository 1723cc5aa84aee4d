module attributes {ncd.a = array<index: 1>} {}
