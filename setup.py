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

GENERATED = Path("build/cython")
HEADERS = sorted(str(path) for path in Path("cext/include").glob("*.h"))

BACKENDS = {"baseline": []}
if sysconfig.get_platform().endswith(("x86_64", "amd64")):
    BACKENDS["avx2"] = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
    BACKENDS["avx512"] = [*BACKENDS["avx2"], "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]

FLAGS = [
    "-std=c++17",
    "-O3",
    "-g0",
    "-ffp-contract=off",  # no fused multiply-add unless asked for, so every backend gives the same bits
    "-fno-math-errno",
    "-fno-trapping-math",  # lets a division by a parameter move out of the loop over envs
    "-fno-strict-aliasing",
    "-DCYTHON_INLINE=inline __attribute__((always_inline))",  # lanes must stay in registers
    "-fvisibility=hidden",  # one backend's inline functions must never stand in for another's
]
LINK_FLAGS = ["-pthread"] if sys.platform == "linux" else []

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "binding": False,
    "auto_pickle": False,
}


def translate(source):
    """Run Cython on one .pyx file and return the path of the C++."""
    module = Extension(f"widestep._native.{source.stem}", [str(source)], language="c++")
    (module,) = cythonize(
        module, build_dir=str(GENERATED), include_path=["cext/engine"], compiler_directives=DIRECTIVES, quiet=True
    )
    return Path(module.sources[0])


def extension(name, source, flags=(), depends=()):
    return Extension(
        f"widestep._native.{name}",
        [str(source)],
        include_dirs=["cext/include", numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"), ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION")],
        extra_compile_args=[*FLAGS, *flags],
        extra_link_args=LINK_FLAGS,
        depends=[*HEADERS, *depends],
        language="c++",
    )


def variants(source, flags_by_variant):
    """One module for each set of flags, named <source>_<variant>, all from one translation."""
    translated = translate(source)
    for variant, flags in flags_by_variant.items():
        name = f"{source.stem}_{variant}"
        alias = translated.with_name(f"{name}.cpp")
        if not alias.exists():
            alias.write_text(f'#define PyInit_{source.stem} PyInit_{name}\n#include "{translated.name}"\n')
        yield extension(name, alias, flags, [str(translated)])


def extensions():
    for source in sorted(Path("cext/engine").glob("*.pyx")):
        if source.stem in ("kernels", "box"):
            yield from variants(source, BACKENDS)
        else:
            yield extension(source.stem, translate(source))
    for source in sorted(Path("cext/tasks").glob("*.pyx")):
        wide = {backend: [*flags, "-DWIDESTEP_PARTS=4"] for backend, flags in BACKENDS.items()}
        yield from variants(source, {**wide, "exact": ["-DWIDESTEP_EXACT"]})


class BuildExtensions(build_ext):
    def build_extensions(self):
        version = subprocess.run([*self.compiler.compiler_so[:1], "--version"], capture_output=True, text=True).stdout
        if "Free Software Foundation" in version:
            for module in self.extensions:
                if "-DWIDESTEP_PARTS=4" in module.extra_compile_args:  # interleave the parts' chains, as Clang does
                    module.extra_compile_args += ["-fschedule-insns", "-fsched-pressure"]
        super().build_extensions()


setup(
    ext_modules=list(extensions()),
    cmdclass={"build_ext": BuildExtensions},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
