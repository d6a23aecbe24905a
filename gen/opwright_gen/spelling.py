"""How a name from the YAML is spelt where it would otherwise mean something else."""

from __future__ import annotations

import functools
import keyword
import re

_CPP_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
constinit continue decltype default delete do double dynamic_cast else enum explicit export extern
false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr
operator or or_eq private protected public register reinterpret_cast requires return short signed
sizeof static static_assert static_cast struct switch template this thread_local throw true try
typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_MACROS = """
alloca assert assert_perror errno i386 isascii linux major makedev math_errhandling minor offsetof
sched_priority setjmp st_atime st_ctime st_mtime stderr stdin stdout strdupa toascii unix va_arg
va_copy va_end va_start be16toh be32toh be64toh htobe16 htobe32 htobe64 htole16 htole32 htole64
issubnormal le16toh le32toh le64toh strndupa timeradd timerclear timercmp timerisset timersub
"""
# The types, functions and variables that generated code names without a namespace.
_GENERATED = """
Call Context DType Inputs IntArray Kernel Layout MetaTensor MetaTensorList NoGradGuard Node NodeCall
NotImplementedError Number Numbers Op Outputs Place Recording RuntimeError Scalar Shape T Tensor
TensorList TensorPointers Trig Types any_wanted apply attribute_as both boxed broadcast_meta call
convert_number copy_or_sum ctx either element_at expect_gradient expect_inputs expect_pointers
expect_saved int32_t int64_t kernel length_of_required list_size metas_of no_grad number op
pointers_to prefers_rules quotient recording refuse_rule rethrow_from run_elementwise select_value
size_t store_wanted trig uint8_t uint64_t which ResultOf find_plain registration with_kernels
boxed_kernel Comparand Guard UsedAs in_wide_numbers needs_double refuse_absent
AutogradCall exactly in_rule is_autograd_call on_trust refuse_if_deferred refuse_if_unlike
refuse_length refuse_unchecked member_metas run_member_rules run_members run_update
int8_t int16_t Kind Role kernels_of
AxisSet AxisSpec Fold Listed Read Schedule Shapes ShapeSpec SizeRule Sizes SizeToken Stage Subscript
Sweep run_sweeps uniform_truth Fixed Folding Folds Position Result
IndexError TypeError ValueError unrecorded
"""
# What a library's namespace would clash with: those that generated code names from inside it, and
# the C library's global names that are also words.
_GLOBALS = """
main math nanobind nb opwright_gen recorded std
abort abs access acos acosh alarm asin asinh atan atan2 atanh basename canonicalize cbrt ceil clock
clone close copysign cos cosh crypt daemon daylight destructor digit div dup environ erf erfc exit
exp exp10 exp2 expm1 fabs fadd fdiv finite floor fma fmax fmin fmod fmul fork free frexp fsub gamma
getter hypot index inquiry isfinite isinf isnan j0 j1 labs ldexp lgamma link log log10 log1p log2
malloc modf nan nextafter nice pause pipe pow printf rand random read remainder remove rename revoke
rewind rint round select setter signbit sin sincos sinh sleep sqrt stat swab sync system tan tanh
tgamma time timezone tm trunc truncate uint unlink write y0 y1
"""
CPP_KEYWORDS = frozenset((_CPP_KEYWORDS + _MACROS).split())
_PYTHON_KEYWORDS = frozenset((*keyword.kwlist, "__debug__"))
_RESERVED = CPP_KEYWORDS | frozenset(_GENERATED.split())
_RESERVED_SHAPE = re.compile(
    r"""[A-Z][A-Z0-9_]+$ | [A-Z]+_ | Py[A-Z_] | (PRI|SCN)[a-zX]  # macros
      | k[A-Z] | .+Node_*$ | .+__[0-9]+_*$
      | (inputs|attributes|outputs|roles|layouts|shapes|axes|tensors|rules)_of_
      | (schedule|size[0-9]+)_of_""",
    re.VERBOSE,
)


@functools.cache
def cpp_name(name: str) -> str:
    name = str(name)
    if name.startswith("_"):
        return f"arg{name}"
    # `new_` moves along with `new`, so that the two stay apart.
    is_taken = name.rstrip("_") in _RESERVED or _RESERVED_SHAPE.match(name)
    return f"{name}_" if is_taken else name


def cpp_namespace(name: str) -> str:
    return f"{name}_" if name in ("std", "opwright") else cpp_name(name)


def library_name_fault(name: str) -> str | None:
    is_word = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) is not None
    is_free = name not in CPP_KEYWORDS and name not in _GLOBALS.split()
    if is_word and is_free and python_name(name) == name:
        return None
    return (
        f"'{name}' cannot name both a Python module and a C++ namespace; "
        "use letters, digits and underscores, and no keyword or name from C's library"
    )


def python_name(name: str) -> str:
    return f"{name}_" if name in _PYTHON_KEYWORDS else name


class Scope:
    """Hands out the C++ names of one function, each once."""

    def __init__(self) -> None:
        self.taken: set[str] = set()

    def fresh(self, wanted: str) -> str:
        base = name = cpp_name(wanted)
        count = 1
        while name in self.taken:
            count += 1
            name = f"{base.rstrip('_')}_{count}"
        self.taken.add(name)
        return name

    def copy(self) -> Scope:
        scope = Scope()
        scope.taken = set(self.taken)
        return scope
