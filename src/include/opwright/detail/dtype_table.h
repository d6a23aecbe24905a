// The one list of dtypes. C++ expands it, the generator reads it as text, and the Python package
// gets it from the runtime.
#pragma once

// A row has the enumerator, the name, the element type, the kind, the size in bytes, and XLA's
// name. The order is that of promotion: bool, the integers, then the floats, each by size.
// clang-format off
#define OPWRIGHT_DTYPE_TABLE(ROW)                                        \
  ROW(boolean,  "bool",     bool,                 boolean,      1, PRED) \
  ROW(uint8,    "uint8",    uint8_t,              unsigned_int, 1, U8)   \
  ROW(int8,     "int8",     int8_t,               signed_int,   1, S8)   \
  ROW(int16,    "int16",    int16_t,              signed_int,   2, S16)  \
  ROW(int32,    "int32",    int32_t,              signed_int,   4, S32)  \
  ROW(int64,    "int64",    int64_t,              signed_int,   8, S64)  \
  ROW(float16,  "float16",  ::opwright::float16,  floating,     2, F16)  \
  ROW(bfloat16, "bfloat16", ::opwright::bfloat16, floating,     2, BF16) \
  ROW(float32,  "float32",  float,                floating,     4, F32)  \
  ROW(float64,  "float64",  double,               floating,     8, F64)
// clang-format on
