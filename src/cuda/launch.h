// Running a job: its kernel, and then whatever joins the work of different blocks.
#pragma once

#include "cuda/job.h"

namespace opwright::detail::cuda {

// A job with a scatter must have only one step.
void run(Job job);

// As Context::sum_to. False if the strides need too many dimensions.
bool add_up(const Context& ctx, const Tensor& source, const Tensor& target);

// An int32 of zero.
Tensor new_flag(const Context& ctx);
// Sets it if any element is NaN, or beyond the limit in size.
void flag_beyond(const Context& ctx, const Tensor& tensor, double limit, const Tensor& flag);

}  // namespace opwright::detail::cuda
