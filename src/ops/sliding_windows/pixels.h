// Moves a part of a batch of contiguous images, in either data format, to and from a matrix that
// has a row for each pixel and a column for each channel. Vectors then run along the channels.
#pragma once

#include "ops/sliding_windows/sliding.h"

namespace opwright::support {

struct ImagePart {
  Images images;
  Span pixels;  // counted through the whole batch
  Span channels;
};

// The matrix's rows are `row_stride` apart. T is float or double.
template <typename T>
void read_pixels(const T* images, const ImagePart& part, T* matrix, int64_t row_stride);
template <typename T>
void write_pixels(const T* matrix, int64_t row_stride, const ImagePart& part, T* images);

// Planes that follow each other, as the channels of one image.
inline Images as_one_image(const Images& images) {
  return {1, images.batch * images.channels, images.height, images.width, false};
}

}  // namespace opwright::support
