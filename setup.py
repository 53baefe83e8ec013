"""Builds the compiled modules, on all cores, and only the parts that changed. Everything else is in pyproject.toml.

Two environment variables change the build:
    WIDESTEP_BEST_BACKEND_ONLY=1 leaves out the backends that this machine would not choose.
    WIDESTEP_SANITIZE=1 adds AddressSanitizer, UBSan, Cython's bounds checks and the kernels' assertions.
"""

import copy
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import Cython
import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CEXT, PACKAGE = Path("cext"), "widestep._native"
SANITIZE = bool(os.environ.get("WIDESTEP_SANITIZE"))

BACKENDS = {"baseline": []}  # The best comes last.
if sysconfig.get_platform().endswith(("x86_64", "amd64")):
    BACKENDS["avx2"] = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
    BACKENDS["avx512"] = [*BACKENDS["avx2"], "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
BUILT_FOR_EACH_BACKEND = ("kernels", "learner_kernels", "wrappers", "box")

FLAGS = [
    "-std=c++17",
    "-g0",
    "-ffp-contract=off",  # Without fused multiply-adds, every backend gives the same bits.
    "-fno-math-errno",
    "-fno-trapping-math",  # This lets a division by a parameter move out of the loop over envs.
    "-fno-strict-aliasing",
    "-fvisibility=hidden",  # One backend's inline functions must never stand in for another's.
    "-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION",
    "-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION",
]
KERNEL_FLAGS = ["-O3", "-DCYTHON_INLINE=inline __attribute__((always_inline))"]  # Lanes must stay in registers.
# Modules that are called once for a whole rollout or update compile much sooner at -O1, and lose nothing.
OPTIMISATION = dict.fromkeys(
    ("cpu", "family", "physics", "policies", "rollouts", "task_table", "wrapper_chain"), "-O1"
) | dict.fromkeys(("networks", "ppo_learner", "replay_learner"), "-O1")
OPTIMISATION["advantages"] = "-O3"
GCC_SCHEDULING_FLAGS = ["-fschedule-insns", "-fsched-pressure"]  # These interleave independent chains of operations.
GCC_CLASSIC_FLAGS = [*GCC_SCHEDULING_FLAGS]
if "avx2" in BACKENDS:  # Spills then go through the frame pointer, which makes Acrobot a quarter faster on Zen 3.
    GCC_CLASSIC_FLAGS.append("-mforce-drap")
# GCC copies a struct of vectors in pieces of 16 bytes, and a load of a whole vector must then wait for them all. From
# version 12 on, these flags make it copy whole vectors.
GCC_COPY_FLAGS = {
    backend: [f"-mmove-max={bits}", f"-mstore-max={bits}"] for backend, bits in (("avx2", 256), ("avx512", 512))
}
# The 3D engine follows a model's tables at run time. Without these flags, it would reload the tables' addresses after
# every store. Its code must therefore never read memory as another type than it was written, except a vector's lanes.
SPATIAL_FLAGS = ["-fstrict-aliasing", "-fno-wrapv"]
LINK_FLAGS = ["-pthread"] if sys.platform == "linux" else []
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-fno-sanitize-address-use-after-scope"]
# Inline checks of every pointer make the 3D engine take minutes to compile. AddressSanitizer still checks each access.
SANITIZERS += ["--param=asan-instrumentation-with-call-threshold=0", "-fno-sanitize=null,object-size,pointer-overflow"]

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "wraparound": False,
    "cdivision": True,
    "binding": False,
    "auto_pickle": False,
    "freethreading_compatible": True,
}


def module(name, sources, flags):
    return Extension(
        f"{PACKAGE}.{name}",
        [source.as_posix() for source in sources],
        extra_compile_args=[*FLAGS, *flags, *(["-O1", "-g1", "-DWIDESTEP_DEBUG", *SANITIZERS] if SANITIZE else [])],
        extra_link_args=LINK_FLAGS + (SANITIZERS if SANITIZE else []),
        language="c++",
    )


def modules():
    """Yield a module for each .pyx file, and one for each family of tasks. Most kernels have one for each backend."""
    for source in sorted(CEXT.glob("*/*.pyx")):
        if source.stem in BUILT_FOR_EACH_BACKEND:
            for backend, flags in BACKENDS.items():
                yield module(f"{source.stem}_{backend}", [source], [*KERNEL_FLAGS, *flags])
        else:
            yield module(source.stem, [source], [OPTIMISATION.get(source.stem, "-O2")])
    for family in sorted({task.parent for task in CEXT.glob("tasks/*/*.cpp")}):
        sources = [CEXT / "tasks/glue/family.pyx", *sorted(family.glob("*.cpp"))]
        for variant, flags in (BACKENDS | {"exact": ["-DWIDESTEP_EXACT"]}).items():
            yield module(f"{family.name}_{variant}", sources, ["-O3", *flags])


def inputs_of(source, found):
    """Add the file to the dict `found`, with its text, and likewise each file of ours that it includes or cimports."""
    source = Path(os.path.normpath(source))
    if source in found or not source.is_file():
        return found
    found[source] = text = source.read_text(encoding="utf-8")
    included = re.findall(r'^[ #]*include *"(.+)"', text, re.MULTILINE)
    named = [folder / name for name in included for folder in (CEXT, source.parent)]
    if source.suffix in (".pyx", ".pxd", ".pxi"):
        named.append(source.with_suffix(".pxd"))
        for name in re.findall(r"^from ([\w.]+) cimport", text, re.MULTILINE):
            named += CEXT.glob(name.replace(PACKAGE, "*").replace(".", "/") + ".pxd")
    for path in named:
        inputs_of(path, found)
    return found


def make(target, inputs, action):
    """Call `action` to make `target`, unless it was made from the same inputs. Return whether it ran."""
    digest = hashlib.sha256(repr([inputs, Cython.__version__, numpy.__version__]).encode()).hexdigest()
    stamp = Path(f"{target}.sha256")
    if target.exists() and stamp.exists() and stamp.read_text() == digest:
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    stamp.unlink(missing_ok=True)
    action()
    stamp.write_text(digest)
    return True


class BuildExtensions(build_ext):
    """Compiles file by file, where setuptools would go module by module, and keeps the results between builds."""

    def build_extensions(self):
        # An editable install has a new `build_temp` each time, so the results are kept beside it.
        base = self.get_finalized_command("build").build_base
        self.cache = Path(base, f"objects-{sysconfig.get_platform()}-{sysconfig.get_config_var('SOABI')}")
        if self.force:
            shutil.rmtree(self.cache, ignore_errors=True)
        self.is_msvc = self.compiler.compiler_type == "msvc"
        if self.is_msvc:  # The lanes are GCC's and Clang's vector types, so Windows builds with clang-cl.
            self.compiler.initialize()
            self.compiler.cc = "clang-cl"
        self.command = [] if self.is_msvc else getattr(self.compiler, "compiler_so_cxx", self.compiler.compiler_so)
        self.version = b"" if self.is_msvc else subprocess.check_output([*self.command, "--version"])
        self.gcc_version = 0
        if b"Free Software Foundation" in self.version:
            self.gcc_version = int(re.match(rb"\d+", subprocess.check_output([*self.command, "-dumpversion"]))[0])
        if os.environ.get("WIDESTEP_BEST_BACKEND_ONLY") and not self.is_msvc:
            unused = tuple(f"_{backend}" for backend in BACKENDS if backend != self.best_backend())
            self.extensions[:] = [each for each in self.extensions if not each.name.endswith(unused)]

        with ThreadPoolExecutor(self.parallel or os.cpu_count()) as pool:
            self.compile_all(pool)
            # Linking is quick, so it is always done. File times cannot show that a source has been deleted.
            self.force = self.compiler.force = True
            self.remove_modules(Path(self.build_lib))
            list(pool.map(self.link, self.extensions))

    def best_backend(self):
        """Return the backend that widestep will choose on this machine, by running the same check."""
        self.cache.mkdir(parents=True, exist_ok=True)
        code, program = b'#include "runtime/cpu.h"\nint main() { return widestep::cpu_level(); }', self.cache / "cpu"
        subprocess.run([*self.command, "-I", CEXT, "-x", "c++", "-", "-o", program], input=code, check=True)
        return list(BACKENDS)[subprocess.run([program], check=False).returncode]

    def compile_all(self, pool):
        # Cython looks for a module's declarations under the module's full name.
        declarations = self.cache.joinpath("declarations", *PACKAGE.split("."))
        declarations.mkdir(parents=True, exist_ok=True)
        for source in CEXT.glob("*/*.pyx"):
            if source.with_suffix(".pxd").exists():
                shutil.copy(source.with_suffix(".pxd"), declarations)

        files = [(each, Path(source)) for each in self.extensions for source in each.sources]
        self.translations = {
            source: pool.submit(self.translate, source)
            for source in dict.fromkeys(source for _, source in files if source.suffix == ".pyx")
        }
        jobs = {job: f"translated {source.as_posix()}" for source, job in self.translations.items()}
        for each, source in files:
            jobs[pool.submit(self.compile, each, source)] = f"compiled {source.name} for {each.name.split('.')[-1]}"
        try:
            for done, job in enumerate(as_completed(jobs), 1):
                if job.result():
                    print(f"[{done}/{len(jobs)}] {jobs[job]}", flush=True)
        finally:
            for job in jobs:  # After an error or Ctrl-C, the jobs that have not begun are dropped.
                job.cancel()

    def translated(self, source):
        return self.cache / "generated" / f"{source.stem}.cpp"

    def translate(self, source):
        """Run Cython on one .pyx file."""
        target = self.translated(source)
        command = [sys.executable, "-m", "cython", "--cplus", "--module-name", f"{PACKAGE}.{source.stem}"]
        command += map(str, ["-I", CEXT, "-I", self.cache / "declarations", "-o", target, source])
        command += [f"-X{name}={value}" for name, value in DIRECTIVES.items()]
        return make(target, [inputs_of(source, {}), command], lambda: self.spawn(command))

    def object_of(self, extension, source):
        """Return the C++ file for one of a module's sources, the folder for its object file, and that file."""
        code = self.translated(source) if source.suffix == ".pyx" else source
        folder = self.cache / extension.name
        return code, folder, Path(*self.compiler.object_filenames([str(code)], output_dir=str(folder)))

    def compile(self, extension, source):
        """Compile one of a module's sources."""
        name, flags = extension.name.split(".")[-1], list(extension.extra_compile_args)
        if source.suffix == ".pyx":
            self.translations[source].result()
            flags.append("-Wno-unused-function")  # Cython writes converters for structs that nothing calls.
            if name != source.stem:  # One translation serves all of a module's variants.
                flags.append(f"-DPyInit_{source.stem}=PyInit_{name}")
            if source.stem == "family":
                flags.append(OPTIMISATION["family"])
        elif name.startswith("classic"):
            flags += GCC_CLASSIC_FLAGS if self.gcc_version and name != "classic_exact" else []
        else:
            if name.startswith("spatial"):
                flags += SPATIAL_FLAGS + (GCC_SCHEDULING_FLAGS if self.gcc_version and name != "spatial_exact" else [])
            flags += GCC_COPY_FLAGS.get(name.rpartition("_")[2], []) if self.gcc_version >= 12 else []
        if self.is_msvc:
            flags = [f"/clang:{flag}" for flag in flags]
        code, folder, target = self.object_of(extension, source)
        options = {"output_dir": str(folder), "include_dirs": [str(CEXT), numpy.get_include()], "extra_postargs": flags}
        inputs = [inputs_of(code, {}), self.command, self.version, flags]
        return make(target, inputs, lambda: self.compiler.compile([str(code)], **options))

    def link(self, extension):
        """Link a module from its object files."""
        linked = copy.copy(extension)
        objects = [str(self.object_of(extension, Path(source))[2]) for source in extension.sources]
        linked.sources, linked.extra_objects = [], objects
        self.build_extension(linked)

    def copy_extensions_to_source(self):
        self.remove_modules(Path("src"))
        super().copy_extensions_to_source()

    def remove_modules(self, root):
        """Remove the modules of earlier builds. A backend that this build leaves out must not stay behind, stale."""
        for path in root.joinpath(*PACKAGE.split(".")).glob(f"*{sysconfig.get_config_var('EXT_SUFFIX')}"):
            path.unlink()


setup(
    ext_modules=list(modules()),
    cmdclass={"build_ext": BuildExtensions},
)
