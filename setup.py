"""Build the compiled core. Everything else about the package is in pyproject.toml."""

import os
import shlex
import sys

from Cython.Build import cythonize
from setuptools import Extension, setup

# Cython's error handling makes small helpers look too large to inline.
TUNING = ["-O3", "-fno-plt", "--param=max-inline-insns-single=600"]
TUNING += ["--param=inline-unit-growth=400", "--param=large-function-insns=20000"]
# The builder's own flags come last, so that CFLAGS=-O0 gives a quick build.
FLAGS = [*TUNING, *shlex.split(os.environ.get("CFLAGS", ""))]

setup(
    ext_modules=cythonize(
        [
            Extension(
                "*",
                [f"{package}/**/*.pyx"],
                include_dirs=["mapreduce/native"],
                extra_compile_args=FLAGS if sys.platform == "linux" else [],
            )
            for package in ("mapreduce", "docstore")
        ],
        build_dir="build/cython",
        compiler_directives={"language_level": 3, "auto_pickle": False, "cdivision": True},
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
