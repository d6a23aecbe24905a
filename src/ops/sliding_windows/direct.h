// A float32 convolution of many channels, with no matrix of patches. Each tap is a matrix product
// of the pixels that it links, so the padding costs nothing, and small images share their products.
#pragma once

#include "ops/sliding_windows/sliding.h"
#include "opwright/kernel.h"

// These work on contiguous tensors that are not empty, in either data format.
namespace opwright::support::direct {

bool suits(const Sliding& sliding, int64_t groups);

void forward(const Context& ctx, const Sliding& sliding, int64_t groups, const Tensor& input,
             const Tensor& filter, Tensor* out);
void input_grad(const Context& ctx, const Sliding& sliding, int64_t groups, const Tensor& filter,
                const Tensor& out_grad, Tensor* result);
void filter_grad(const Context& ctx, const Sliding& sliding, int64_t groups, const Tensor& input,
                 const Tensor& out_grad, Tensor* result);

}  // namespace opwright::support::direct
