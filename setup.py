"""Compile the modules of ``zb3d.kernels`` with Cython. The metadata are in pyproject.toml.

With ZB3D_BOUNDSCHECK=1 in the environment, the kernels check every index, as the tests require.
"""

import os
from pathlib import Path

from Cython.Build import cythonize
from Cython.Compiler import Options
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

CHECK_BOUNDS = os.environ.get("ZB3D_BOUNDSCHECK") == "1"
BUILD_DIRECTORY = Path("build", "checked" if CHECK_BOUNDS else "optimized")
#: The module that contains Cython's memoryview support, which is then compiled only once.
SHARED_MODULE = "zb3d.kernels._cython_runtime"
#: Without fused multiply-adds, every processor rounds alike.
GCC_OPTIONS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.process_cpu_count()

    def build_extension(self, extension: Extension) -> None:
        if self.compiler.compiler_type != "msvc":
            extension.extra_compile_args = GCC_OPTIONS
        try:
            super().build_extension(extension)
        except (CCompilerError, ExecError, PlatformError) as error:
            raise SystemExit(
                f"error: zb3d needs a C compiler and Python's headers to build {extension.name} "
                f"({error}). Install build-essential and python3-dev (Debian, Ubuntu), run "
                "xcode-select --install (macOS), or install Microsoft's C++ Build Tools (Windows)."
            ) from None


# Cython warns of negative indices, which are undefined without wraparound, even in a tuple.
Options.warning_errors = True
kernels = [
    Extension(f"zb3d.kernels.{path.stem}", [path.as_posix()])
    for path in sorted(Path("zb3d/kernels").glob("[!_]*.py"))
]
setup(
    cmdclass={"build_ext": BuildKernels},
    options={"build": {"build_base": str(BUILD_DIRECTORY)}},
    ext_modules=cythonize(
        [Extension(SHARED_MODULE, []), *kernels],
        build_dir=str(BUILD_DIRECTORY),
        shared_utility_qualified_name=SHARED_MODULE,
        compiler_directives={
            "boundscheck": CHECK_BOUNDS,
            "initializedcheck": CHECK_BOUNDS,
            "wraparound": False,
            "binding": False,
            "auto_pickle": False,
            "cdivision": True,
            "cpow": True,
            "infer_types": True,
        },
    ),
)
