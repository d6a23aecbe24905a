// Python's operators on tensors. They are type slots, which cost less than methods.
#include "opwright/operators.h"

#include <functional>

#include "opwright/detail/formula_arguments.h"
#include "opwright/dygraph_functions.h"
#include "python/module.h"

namespace opwright::python {
namespace {

// Slots are C functions, so a C++ exception must become Python's here.
template <typename Body>
PyObject* guarded(const Body& body) noexcept {
  try {
    const detail::HostLockScope holds_lock(true);
    return body().release().ptr();
  } catch (...) {
    set_python_error(std::current_exception());
  }
  return nullptr;
}

// NumPy or JAX would take over and quietly return an array with no history.
nb::object not_implemented(nb::handle other) {
  if (nb::hasattr(other, "__array_ufunc__") || nb::hasattr(other, "__array_namespace__")) {
    throw TypeError("a Tensor cannot be combined with a ", kind_of_object(other),
                    "; convert it with opwright.tensor() or opwright.from_dlpack()");
  }
  return nb::not_implemented();
}

// An int beyond 64 bits is read as a float, which would turn integer arithmetic into float32's.
void expect_fits(nb::handle given, Scalar number, const Tensor& like) {
  if (number.is_floating() && PyLong_Check(given.ptr()) && !is_floating(like.dtype())) {
    throw ValueError("the number ", number.to<double>(), " does not fit a tensor of ", like.dtype(),
                     "; cast the tensor to a floating dtype first");
  }
}

template <bool keeps_integers = true, typename Apply>
PyObject* binary(nb::handle left, nb::handle right, const Apply& apply) noexcept {
  return guarded([&] {
    const Tensor* x = as_tensor(left);
    const Tensor* y = as_tensor(right);
    if (x && y) return bridge().wrap(apply(*x, *y));
    const std::optional<Scalar> number = as_number(x ? right : left);
    if (!number) return not_implemented(x ? right : left);
    if (keeps_integers) expect_fits(x ? right : left, *number, x ? *x : *y);
    return bridge().wrap(x ? apply(*x, *number) : apply(*number, *y));
  });
}

Tensor operand(const Tensor& tensor, const Tensor&) { return tensor; }
Tensor operand(Scalar number, const Tensor& like) { return constant(number, like); }

using BinaryOp = Tensor (*)(const Tensor&, const Tensor&);

// For a result that is rounded to a floating tensor's dtype, so that the number need not be before.
Tensor unrounded(Scalar number, const Tensor& like) {
  if (!is_floating(like.dtype())) return constant(number, like);
  const bool is_beyond = detail::is_beyond_float(number.to<double>());
  return ops::full({}, number, is_beyond ? DType::float64 : widened(like.dtype()), like.place());
}

template <BinaryOp op>
PyObject* in_place(PyObject* self, PyObject* other) noexcept {
  return guarded([&] {
    const Tensor& x = *as_tensor(self);
    if (const Tensor* y = as_tensor(other)) {
      op(x, *y);
    } else if (const std::optional<Scalar> number = as_number(other)) {
      op(x, unrounded(*number, x));
    } else {
      return not_implemented(other);
    }
    return nb::borrow(self);
  });
}

// x += sign * y, in time that follows the rows of y if it has only some.
template <BinaryOp dense, int sign>
Tensor accumulate(const Tensor& x, const Tensor& y) {
  if (y.layout() != Layout::selected_rows) return dense(x, y);
  return std::get<0>(ops::sgd_(x, constant(-sign, y), y, {}));
}

struct Power {
  Tensor operator()(const Tensor& x, const Tensor& y) const { return ops::elementwise_pow(x, y); }
  Tensor operator()(Scalar x, const Tensor& y) const { return (*this)(constant(x, y), y); }
  Tensor operator()(const Tensor& x, Scalar y) const {
    const DType dtype = is_floating(x.dtype()) ? x.dtype() : constant(y, x).dtype();
    return ops::pow(dtype == x.dtype() ? x : ops::cast(x, dtype), y);
  }
};

PyObject* power(PyObject* x, PyObject* y, PyObject* modulus) noexcept {
  return modulus == Py_None ? binary(x, y, Power()) : Py_NewRef(Py_NotImplemented);
}

PyObject* matmul(PyObject* left, PyObject* right) noexcept {
  return guarded([&] {
    const Tensor* x = as_tensor(left);
    const Tensor* y = as_tensor(right);
    if (!x || !y) return not_implemented(x ? right : left);
    if (!x->pattern()) return bridge().wrap(ops::matmul(*x, *y));
    return bridge().wrap(y->rank() == 1 ? ops::sparse_mv(*x, *y) : ops::sparse_matmul(*x, *y));
  });
}

template <BinaryOp op>
struct Division {
  Tensor operator()(const Tensor& x, const Tensor& y) const { return op(x, y); }
  Tensor operator()(const Tensor& x, Scalar y) const { return rounded(op(x, unrounded(y, x)), x); }
  Tensor operator()(Scalar x, const Tensor& y) const { return rounded(op(unrounded(x, y), y), y); }

  static Tensor rounded(const Tensor& result, const Tensor& like) {
    const bool is_wider = is_floating(like.dtype()) && result.dtype() != like.dtype();
    return is_wider ? ops::cast(result, like.dtype()) : result;
  }
};

const Tensor& with_bits(const Tensor& tensor) {
  if (!is_floating(tensor.dtype())) return tensor;
  throw TypeError("a bit operator needs integers or bools, but an operand is ", tensor.dtype());
}

template <BinaryOp op>
PyObject* bitwise(PyObject* left, PyObject* right) noexcept {
  return binary(left, right, [&](const auto& x, const auto& y) {
    const Tensor& like = *(as_tensor(left) ? as_tensor(left) : as_tensor(right));
    return op(with_bits(operand(x, like)), with_bits(operand(y, like)));
  });
}

template <Tensor (*op)(const Tensor&, const Tensor&, bool)>
Tensor shift(const Tensor& x, const Tensor& y) {
  return op(x, y, /*is_arithmetic=*/true);
}

PyObject* compare(PyObject* left, PyObject* right, int relation) noexcept {
  return binary<false>(left, right, [=](const auto& x, const auto& y) {
    switch (relation) {
      case Py_LT:
        return x < y;
      case Py_LE:
        return x <= y;
      case Py_GT:
        return x > y;
      case Py_GE:
        return x >= y;
      case Py_EQ:
        return x == y;
      default:
        return x != y;
    }
  });
}

template <typename Function>
PyObject* arithmetic(PyObject* x, PyObject* y) noexcept {
  return binary<!std::is_same_v<Function, std::divides<>>>(x, y, Function());
}

Tensor negative(const Tensor& x) { return -x; }
Tensor positive(const Tensor& x) { return x; }
Tensor inverse(const Tensor& x) { return ops::bitwise_not(with_bits(x)); }

template <Tensor (*op)(const Tensor&)>
PyObject* unary(PyObject* self) noexcept {
  return guarded([&] { return bridge().wrap(op(*as_tensor(self))); });
}

Py_hash_t identity_hash(PyObject* self) noexcept { return reinterpret_cast<uintptr_t>(self) >> 4; }

template <typename Function>
PyType_Slot slot(int id, Function* function) {
  return {id, reinterpret_cast<void*>(function)};
}

}  // namespace

const PyType_Slot* operator_slots() {
  static const PyType_Slot slots[] = {
      slot(Py_nb_add, arithmetic<std::plus<>>),
      slot(Py_nb_subtract, arithmetic<std::minus<>>),
      slot(Py_nb_multiply, arithmetic<std::multiplies<>>),
      slot(Py_nb_true_divide, arithmetic<std::divides<>>),
      slot(Py_nb_floor_divide, arithmetic<Division<ops::floor_divide>>),
      slot(Py_nb_remainder, arithmetic<Division<ops::remainder>>),
      slot(Py_nb_power, power),
      slot(Py_nb_matrix_multiply, matmul),
      slot(Py_nb_inplace_add, in_place<accumulate<ops::add_, 1>>),
      slot(Py_nb_inplace_subtract, in_place<accumulate<ops::subtract_, -1>>),
      slot(Py_nb_inplace_multiply, in_place<ops::multiply_>),
      slot(Py_nb_inplace_true_divide, in_place<ops::divide_>),
      slot(Py_nb_inplace_floor_divide, in_place<ops::floor_divide_>),
      slot(Py_nb_inplace_remainder, in_place<ops::remainder_>),
      slot(Py_nb_and, bitwise<ops::bitwise_and>),
      slot(Py_nb_or, bitwise<ops::bitwise_or>),
      slot(Py_nb_xor, bitwise<ops::bitwise_xor>),
      slot(Py_nb_lshift, bitwise<shift<ops::bitwise_left_shift>>),
      slot(Py_nb_rshift, bitwise<shift<ops::bitwise_right_shift>>),
      slot(Py_nb_inplace_and, in_place<ops::bitwise_and_>),
      slot(Py_nb_inplace_or, in_place<ops::bitwise_or_>),
      slot(Py_nb_inplace_xor, in_place<ops::bitwise_xor_>),
      slot(Py_nb_inplace_lshift, in_place<shift<ops::bitwise_left_shift_>>),
      slot(Py_nb_inplace_rshift, in_place<shift<ops::bitwise_right_shift_>>),
      slot(Py_nb_negative, unary<negative>),
      slot(Py_nb_positive, unary<positive>),
      slot(Py_nb_absolute, unary<ops::abs>),
      slot(Py_nb_invert, unary<inverse>),
      slot(Py_tp_richcompare, compare),
      slot(Py_tp_hash, identity_hash),
      {0, nullptr},
  };
  return slots;
}

}  // namespace opwright::python
