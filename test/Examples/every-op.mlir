// Every `math` op reaches PTX, and agrees with the CPU.

// RUN: ncd run %s --device=sim
// RUN: sed 's/f32/f16/' %s | ncd run - --device=sim
// RUN: sed 's/i32/i8/' %s | ncd run - --device=sim
// RUN: sed 's/i32/i64/' %s | ncd run - --device=sim

!t = tensor<64xf32>
!i = tensor<64xi32>
!b = tensor<64xi1>

func.func @every_op(%x: !t, %y: !t) -> (
      !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t,
      !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !b, !b, !b, !b, !i, !i,
      !i, !i, !i, !i) {
  %low = arith.constant dense<-0.5> : !t
  %high = arith.constant dense<0.75> : !t
  %one = arith.constant dense<1> : !i
  %whole = math.ceil %y : !t
  %odd = math.log %whole : !t
  %k = arith.fptosi %whole : !t to !i
  %i = arith.fptosi %x : !t to !i
  %j = arith.ori %i, %one : !i
  %0 = math.exp %x : !t
  %1 = math.exp2 %x : !t
  %2 = math.expm1 %x : !t
  %3 = math.cbrt %x : !t
  %4 = math.absf %x : !t
  %5 = math.erf %x : !t
  %6 = math.erfc %x : !t
  %7 = math.floor %x : !t
  %8 = math.ceil %x : !t
  %9 = math.round %x : !t
  %10 = math.roundeven %x : !t
  %11 = math.trunc %x : !t
  %12 = math.sin %x : !t
  %13 = math.cos %x : !t
  %14 = math.tan %x : !t
  %15 = math.atan %x : !t
  %16 = math.sinh %x : !t
  %17 = math.cosh %x : !t
  %18 = math.tanh %x : !t
  %19 = math.asinh %x : !t
  %20 = math.log %x : !t
  %21 = math.log2 %x : !t
  %22 = math.log10 %x : !t
  %23 = math.log1p %x : !t
  %24 = math.sqrt %x : !t
  %25 = math.rsqrt %x : !t
  %26 = math.acosh %x : !t
  %27 = math.asin %x : !t
  %28 = math.acos %x : !t
  %29 = math.atanh %x : !t
  %30 = arith.remf %x, %y : !t
  %31 = arith.maxnumf %x, %y : !t
  %32 = arith.minnumf %x, %y : !t
  %33 = math.atan2 %x, %y : !t
  %34 = math.copysign %x, %y : !t
  %35 = math.powf %x, %y : !t
  %36 = math.fpowi %x, %i : !t, !i
  %37 = math.clampf %x to [%low, %high] : !t
  %38 = math.isnan %odd : !t
  %39 = math.isinf %odd : !t
  %40 = math.isfinite %odd : !t
  %41 = math.isnormal %odd : !t
  %42 = math.ctlz %k : !i
  %43 = math.cttz %k : !i
  %44 = math.ctpop %k : !i
  %45 = math.absi %k : !i
  %46 = math.ipowi %j, %k : !i
  %47 = arith.ceildivsi %k, %j : !i
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19,
      %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37,
      %38, %39, %40, %41, %42, %43, %44, %45, %46, %47
    : !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t,
      !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !b, !b, !b, !b, !i, !i,
      !i, !i, !i, !i
}
