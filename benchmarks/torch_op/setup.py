from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

setup(
    name="torchops",
    ext_modules=[CppExtension("torchops", ["kernels.cc"], extra_compile_args=["-O3", "-g0"])],
    cmdclass={"build_ext": BuildExtension},
)
