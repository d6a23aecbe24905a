// Matrix products of which one side is a few vectors. Their time goes in reading or writing the
// large matrix, so these loops go through it once, in order, where BLAS would first rearrange it.
#pragma once

#include "cpu/gemm_parts.h"

namespace opwright::detail {

template <typename T>
bool is_thin(const Product<T>& product);

// On this thread, for a product that is thin, or is 8 or more rows or columns of one.
template <typename T>
void thin_gemm(const Product<T>& product);

}  // namespace opwright::detail
