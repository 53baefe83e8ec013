"""Builds the package into FOLDER/lib, and leaves the checkout's own build alone. Usage: tools/build.py FOLDER

For a quicker build, BEST_BACKEND=avx2 or baseline leaves out the better backends, LAST_FLAGS (such as -O1) follow the
project's flags, and JOBS limits the compilers.
"""

import os
import shlex
import sys

import setuptools  # noqa: F401  (it provides distutils)

from distutils.core import run_setup  # isort: skip

BACKENDS = ["baseline", "avx2", "avx512"]

(folder,) = sys.argv[1:]
arguments = ["--quiet", "build", "--build-base", folder, "--build-lib", f"{folder}/lib"]
package = run_setup("setup.py", arguments, stop_after="commandline")
flags, left_out = shlex.split(os.environ.get("LAST_FLAGS", "")), ()
if best := os.environ.get("BEST_BACKEND"):
    left_out = tuple(BACKENDS[BACKENDS.index(best) + 1 :])
if jobs := os.environ.get("JOBS"):
    package.get_option_dict("build_ext")["parallel"] = ("JOBS", int(jobs))
package.ext_modules = [module for module in package.ext_modules if not module.name.endswith(left_out)]
for module in package.ext_modules:
    module.extra_compile_args = [*module.extra_compile_args, *flags]
package.run_commands()
