"""Describes the compiled modules. Everything else is in pyproject.toml."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SANITIZE = bool(os.environ.get("WIDESTEP_SANITIZE"))  # AddressSanitizer, UBSan and Cython's bounds checks
# The C++ that Cython writes from one NumPy's declarations may not compile with an older one's headers.
GENERATED = Path(f"build/cython{'-checked' * SANITIZE}-numpy-{numpy.__version__}")
HEADERS = sorted(path.as_posix() for path in Path("cext/include").glob("*.h"))
PLANAR_HEADERS = sorted(path.as_posix() for path in Path("cext/tasks/planar").glob("*.h"))
INCLUDE_PATH = ["cext/engine", "cext/tasks/planar"]

BACKENDS = {"baseline": []}
if sysconfig.get_platform().endswith(("x86_64", "amd64")):
    BACKENDS["avx2"] = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
    BACKENDS["avx512"] = [*BACKENDS["avx2"], "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
EXACT = {"exact": ["-DWIDESTEP_EXACT"]}

FLAGS = [
    "-std=c++17",
    "-O3",
    "-g0",
    "-ffp-contract=off",  # no fused multiply-add unless asked for, so every backend gives the same bits
    "-fno-math-errno",
    "-fno-trapping-math",  # lets a division by a parameter move out of the loop over envs
    "-fno-strict-aliasing",
    "-fvisibility=hidden",  # one backend's inline functions must never stand in for another's
    "-DCYTHON_INLINE=inline __attribute__((always_inline))",  # lanes must stay in registers
    f"-DWIDESTEP_BACKEND_COUNT={len(BACKENDS)}",
    "-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION",
    "-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION",
]
LINK_FLAGS = ["-pthread"] if sys.platform == "linux" else []
TWO_VECTORS, FOUR_VECTORS = "-DWIDESTEP_PARTS=2", "-DWIDESTEP_PARTS=4"  # side by side, in a classic task
if SANITIZE:
    CHECKS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-fno-sanitize-address-use-after-scope"]
    FLAGS += ["-O1", "-g1", *CHECKS]
    LINK_FLAGS += CHECKS

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "wraparound": False,
    "cdivision": True,
    "binding": False,
    "auto_pickle": False,
    "freethreading_compatible": True,
}


def translate(source):
    """Run Cython on one .pyx file and return the path of the C++."""
    module = Extension(f"widestep._native.{source.stem}", [source.as_posix()], language="c++")
    (module,) = cythonize(
        module, build_dir=str(GENERATED), include_path=INCLUDE_PATH, compiler_directives=DIRECTIVES, quiet=True
    )
    return Path(module.sources[0])


def extension(name, source, flags=(), depends=()):
    return Extension(
        f"widestep._native.{name}",
        [source.as_posix()],
        include_dirs=["cext/include", "cext/tasks", numpy.get_include()],
        extra_compile_args=[*FLAGS, *flags],
        extra_link_args=LINK_FLAGS,
        depends=[*HEADERS, *depends],
        language="c++",
    )


def variants(source, flags_by_variant, depends=()):
    """One module for each set of flags, named <source>_<variant>, all from one translation."""
    translated = translate(source)
    for variant, flags in flags_by_variant.items():
        name = f"{source.stem}_{variant}"
        alias = translated.with_name(f"{name}.cpp")
        if not alias.exists():
            alias.write_text(f'#define PyInit_{source.stem} PyInit_{name}\n#include "{translated.name}"\n')
        yield extension(name, alias, flags, [translated.as_posix(), *depends])


def side_by_side(source, backend):
    """Four vectors of CartPole do not fit in 16 registers."""
    has_few_registers = "avx2" in BACKENDS and backend != "avx512"
    return TWO_VECTORS if source.stem == "cartpole" and has_few_registers else FOUR_VECTORS


def extensions():
    for source in sorted(Path("cext/engine").glob("*.pyx")):
        if source.stem in ("kernels", "box", "learner", "stages"):
            yield from variants(source, BACKENDS)
        else:
            yield extension(source.stem, translate(source))
    for source in sorted(Path("cext/tasks").glob("*.pyx")):
        if "planar/header.pxi" in source.read_text():
            yield from variants(source, BACKENDS | EXACT, PLANAR_HEADERS)
        else:
            backends = {name: [*flags, side_by_side(source, name)] for name, flags in BACKENDS.items()}
            yield from variants(source, backends | EXACT)


class BuildExtensions(build_ext):
    """The lanes are GCC's and Clang's vector types, so Windows builds with clang-cl."""

    def build_extensions(self):
        if self.compiler.compiler_type == "msvc":
            self.compiler.initialize()
            self.compiler.cc = "clang-cl"
            for module in self.extensions:
                module.extra_compile_args = [f"/clang:{flag}" for flag in module.extra_compile_args]
        elif self.compiles_with_gcc():
            for module in self.extensions:
                if {TWO_VECTORS, FOUR_VECTORS} & set(module.extra_compile_args):  # interleave their chains
                    module.extra_compile_args += ["-fschedule-insns", "-fsched-pressure"]
        super().build_extensions()

    def compiles_with_gcc(self):
        """Ask the command that compiles C++. It follows CXX, except in older setuptools, where it follows CC."""
        command = getattr(self.compiler, "compiler_so_cxx", self.compiler.compiler_so)
        return b"Free Software Foundation" in subprocess.check_output([*command, "--version"])


setup(
    ext_modules=list(extensions()),
    cmdclass={"build_ext": BuildExtensions},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
