// What every optimizer asks of its arguments.
#pragma once

#include "ops/common/op.h"

namespace opwright::optimizers {

inline void expect_one_element(const char* argument, In tensor) {
  if (!tensor || tensor.numel() == 1) return;
  throw ValueError(argument, " must have one element, but has shape ", tensor.shape());
}

inline void expect_flag(const char* argument, In tensor) {
  expect_dtype(argument, tensor, DType::boolean);
  expect_one_element(argument, tensor);
}

// For a tensor that only some option uses.
inline void expect_given(const char* argument, In tensor, const char* option, bool is_set) {
  if (is_set && !tensor) throw ValueError(option, " needs ", argument, ", which is None");
}

inline void expect_state(const char* argument, In state, In param) {
  expect_floats(argument, state, param.shape());
  if (!state || state.dtype() == param.dtype() || state.dtype() == widened(param.dtype())) return;
  throw TypeError(argument, " must be ", is_16bit(param.dtype()) ? "float32, or " : "",
                  param.dtype(), " like param, but is ", state.dtype());
}

inline void expect_step(In param, In grad, In learning_rate, In master_param,
                        bool multi_precision) {
  expect_floating("param", param);
  expect_floats("grad", grad, param.shape());
  expect_one_element("learning_rate", learning_rate);
  expect_given("master_param", master_param, "multi_precision", multi_precision);
  expect_floats("master_param", master_param, param.shape());
  if (multi_precision) expect_dtype("master_param", master_param, widened(param.dtype()));
}

inline void expect_coefficient(const char* argument, double value, In param) {
  if (!(value >= 0)) throw ValueError(argument, " must be 0 or more, but is ", value);
  expect_factor(argument, value, param.dtype());
}

// Runs `check`, and has its errors say which member of a list they are about.
template <typename Check>
void in_member(size_t member, const Check& check) {
  try {
    check();
  } catch (Error& error) {
    error.add_context(("member " + std::to_string(member)).c_str());
    throw;
  }
}

}  // namespace opwright::optimizers
