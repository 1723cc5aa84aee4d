// A CUTLASS convolution for Hopper, whose clusters share im2col loads.

#define CUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL 1

#include "cutlass_launch.h"

#include "cute/tensor.hpp"
#include "cutlass/kernel_hardware_info.hpp"

#include "cutlass/conv/collective/collective_builder.hpp"
#include "cutlass/conv/kernel/conv_universal.hpp"
#include "cutlass/epilogue/collective/collective_builder.hpp"

#include "cutlass/device_kernel.h"

using namespace cute;
using Half = cutlass::half_t;
using Images = cutlass::layout::TensorNHWC;
using TileShape = Shape<_64, _64, Shape<_64>>;
using Cluster = Shape<_1, _2, _1>;
constexpr auto Forward = cutlass::conv::Operator::kFprop;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, TileShape, Cluster,
    cutlass::epilogue::collective::EpilogueTileAuto, float, float, void, Images,
    8, Half, Images, 8, cutlass::epilogue::NoSmemWarpSpecialized>::CollectiveOp;
using Mainloop = cutlass::conv::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Forward, Half, Images,
    8, Half, Images, 8, float, TileShape, Cluster,
    cutlass::conv::collective::StageCount<3>,
    cutlass::conv::collective::KernelScheduleAuto>::CollectiveOp;
using Problem = cutlass::conv::ConvProblemShape<Forward, 2>;
using Kernel =
    cutlass::conv::kernel::ConvUniversal<Problem, Mainloop, Epilogue>;

template __global__ void
cutlass::device_kernel<Kernel>(CUTLASS_GRID_CONSTANT const Kernel::Params);

// The last three have a number for the height, and then one for the width.
extern "C" void plan(Launch *Out, Half *X, Half *W, Half *Y, const int *XShape,
                     const int *WShape, const int *Padding, const int *Stride,
                     const int *Dilation) {
  Problem Layer(cutlass::conv::Mode::kCrossCorrelation,
                {XShape[0], XShape[1], XShape[2], XShape[3]},
                {WShape[0], WShape[1], WShape[2], WShape[3]},
                {Padding[0], Padding[1]}, {Padding[0], Padding[1]},
                {Stride[0], Stride[1]}, {Dilation[0], Dilation[1]}, 1);
  Kernel::StrideD Strides;
  get<0>(Strides) =
      make_stride(Layer.stride_C[2], Layer.stride_C[1], Layer.stride_C[0]);
  Kernel::Arguments Args{
      Layer, {X, W}, {{1.0f, 0.0f}, nullptr, {}, Y, Strides}};
  Kernel::Params Params = Kernel::to_underlying_arguments(Args, nullptr);
  Out->set(Kernel::get_grid_shape(Params), Kernel::get_block_shape(),
           dim3(1, 2, 1), Kernel::SharedStorageSize, Params);
}
