// Predicted bytes and FLOPs are exactly what the simulator counts.
// RUN: split-file %s %t
// DEFINE: %{same} = %python %S/Inputs/same_counts.py

// Ragged edges, and a stream whose bound differs from block to block.
// RUN: %{same} %examples/scheduled-attention.mlir
// Splits, of which the last is shorter.
// RUN: sed 's/512/20/; s/1024/330/' %examples/attention.mlir > %t/split.mlir
// RUN: %{same} %t/split.mlir --pin x=32,splits=3,launches=1
// RUN: %{same} %t/split.mlir --pin x=32,splits=3,launches=2
// RUN: %{same} %t/window.mlir
// RUN: sed 's/c: 32/c: 8/' %t/window.mlir > %t/narrow.mlir
// RUN: %{same} %t/narrow.mlir
// RUN: %{same} %t/rows.mlir --size n=300
// The same by an im2col map, by a gather, and from padded copies.
// RUN: %{same} %t/window.mlir --pin by=128,warps=8,splits=1
// RUN: sed 's/c: 32/c: 40/' %t/window.mlir > %t/gathered.mlir
// RUN: %{same} %t/gathered.mlir --pin by=128,warps=8,splits=1
// RUN: sed 's/c: 32/c: 29/' %t/window.mlir > %t/odd.mlir
// RUN: %{same} %t/odd.mlir --pin repack=1
// Taps that share their loads.
// RUN: %{same} %t/taps.mlir
// RUN: sed 's/j + s - 2/2 * j + s - 1/; s/j: 40/j: 20/' %t/taps.mlir > %t/strided.mlir
// RUN: %{same} %t/strided.mlir
// Packed loads, with several groups in a step and with half of one.
// RUN: %{same} %t/packed.mlir --pin k=256
// RUN: %{same} %t/packed.mlir --pin k=64
// Scores that one of two warpgroups computes.
// RUN: sed 's/512/70/; s/1024/130/; s/\([de]\): 64/\1: 512/g' %examples/attention.mlir > %t/wide.mlir
// RUN: %{same} %t/wide.mlir --pin q=64,warps=8,splits=1

//--- packed.mlir
!x = !diagram.array<[m: 9, k: 768], f16>
!words = !diagram.array<[n: 80, j: 384], i8>
!scales = !diagram.array<[n: 80, g: 6], f16>
!bytes = !diagram.array<[n: 80, k: 768], i8>
!w = !diagram.array<[n: 80, k: 768], f16>
!y = !diagram.array<[m: 9, n: 80], f32>

func.func @packed(%x: !x, %words: !words, %scales: !scales) -> !y {
  %word = diagram.view %words [j = k floordiv 2] : !words -> !bytes
  %scale = diagram.view %scales [g = k floordiv 128] : !scales -> !w
  %places = diagram.index : !diagram.array<[k: 768], i32>
  %w = diagram.map (%a = %word, %s = %scale, %k = %places)
      : !bytes, !w, !diagram.array<[k: 768], i32> -> !w {
    %two = arith.constant 2 : i32
    %four = arith.constant 4 : i32
    %fifteen = arith.constant 15 : i32
    %place = arith.remui %k, %two : i32
    %shift = arith.muli %place, %four : i32
    %wide = arith.extui %a : i8 to i32
    %low = arith.shrui %wide, %shift : i32
    %field = arith.andi %low, %fifteen : i32
    %level = arith.uitofp %field : i32 to f16
    %scaled = arith.mulf %level, %s : f16
    diagram.yield %scaled : f16
  }
  %y = diagram.contract %x, %w over [k] : !x, !w -> !y
  return %y : !y
}

//--- window.mlir
// Windows that overlap, and hang over both ends.
!signal = !diagram.array<[b: 3, i: 45, c: 32], f16>
!windows = !diagram.array<[b: 3, y: 23, r: 5, c: 32], f16>
!taps = !diagram.array<[f: 24, r: 5, c: 32], f16>
!output = !diagram.array<[b: 3, y: 23, f: 24], f32>

func.func @convolve(%x: !signal, %w: !taps) -> !output {
  %windows = diagram.view %x [i = 2 * y + r - 2] : !signal -> !windows
  %y = diagram.contract %windows, %w over [r, c] : !windows, !taps -> !output
  return %y : !output
}

//--- rows.mlir
// A dynamic axis, and a vector that every block reads.
!mn = !diagram.array<[m: 21, n: ?], f32>
!n = !diagram.array<[n: ?], f32>
!m = !diagram.array<[m: 21], f32>

func.func @weigh(%x: !mn, %w: !n) -> !m {
  %y = diagram.contract %x, %w over [n] : !mn, !n -> !m
  return %y : !m
}

//--- taps.mlir
!images = !diagram.array<[c: 6, y: 9, z: 40], f16>
!windows = !diagram.array<[c: 6, i: 9, r: 3, j: 40, s: 5], f16>
!pooled = !diagram.array<[c: 6, i: 9, j: 40], f16>

func.func @pool(%x: !images) -> !pooled {
  %windows = diagram.view %x [y = i + r - 1, z = j + s - 2] : !images -> !windows
  %y = diagram.reduce max %windows over [r, s] : !windows -> !pooled
  return %y : !pooled
}
