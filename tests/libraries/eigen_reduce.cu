// An Eigen tensor sum of the shape that TensorFlow 2.0 is warned about. Needs Eigen 3.4.
// nvcc -std=c++17 --expt-relaxed-constexpr -I/usr/include/eigen3 -arch=sm_90 -lineinfo -cubin
#define EIGEN_USE_GPU
#include <unsupported/Eigen/CXX11/Tensor>
using Mat = Eigen::TensorMap<Eigen::Tensor<const float, 2, Eigen::RowMajor, long>, Eigen::Aligned>;
using Vec = Eigen::TensorMap<Eigen::Tensor<float, 1, Eigen::RowMajor, long>, Eigen::Aligned>;

void masked_column_sum(const Eigen::GpuDevice& gpu, Mat weight, Mat x, Vec out, long col, float limit) {
  const auto w = weight.chip<1>(col);
  const auto v = x.chip<1>(col);
  const auto mask = (v < limit).select(v.constant(1.0f), v.constant(0.0f));
  Eigen::DSizes<long, 1> axis(0);
  out.chip<0>(col).device(gpu) = (w * mask).sum(axis);
}
