"""Builds _core and, unless CUSOLVEPY_CUDA=0, _cuda. docs/installing.md lists the settings."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
import sysconfig
import tomllib
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT / "tools"))
import toolkit  # noqa: E402

CUDA = os.environ.get("CUSOLVEPY_CUDA") or "auto"
if CUDA not in ("0", "1", "auto", "wheels"):
    raise SystemExit(f"CUSOLVEPY_CUDA={CUDA!r}: choose 0, 1 or wheels")
if sys.platform != "linux":
    raise SystemExit("cusolvepy builds on Linux only; on Windows, use WSL 2")
INSTALLED = toolkit.installed() if CUDA in ("1", "auto") else None
NEEDS_WHEELS = CUDA != "0" and INSTALLED is None
WERROR = os.environ.get("CUSOLVEPY_WERROR") == "1"

# Callbacks have fixed signatures, hence the unused parameters. Nothing reads errno after a math function.
HOST_FLAGS = ["-O3", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-Wno-unused-parameter"]
HOST_FLAGS += ["-Werror"] if WERROR else []
C_FLAGS = ["-std=c11", "-D_GNU_SOURCE", "-Isrc", "-pthread", "-fno-math-errno", "-Wshadow", *HOST_FLAGS]


def setting(name: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(name, default))


def sources(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path("src").glob(pattern))


CUDA_SOURCES = sources("cuda/*.c", "cuda/*.cu", "python/cuda_module.c")
CORE = Extension("cusolvepy._core", [path for path in sources("**/*.c") if path not in CUDA_SOURCES])
PLUGIN = Extension("cusolvepy._cuda", [*CUDA_SOURCES, "src/base/status.c"])


class Build(build_ext):
    """Compiles on all cores, with nvcc for the kernels, and only what has changed."""

    def build_extension(self, ext: Extension) -> None:
        cuda = None if CUDA == "0" else INSTALLED or toolkit.from_wheels()
        cc = setting("CC", sysconfig.get_config_var("CC") or "cc")
        c_command = [*cc, *C_FLAGS, *setting("CPPFLAGS"), *setting("CFLAGS")]
        nvcc_command: list[str] = []
        link = ["-pthread", "-lm", "-ldl"]
        python = [
            "-isystem",
            sysconfig.get_path("include"),
            "-isystem",
            numpy.get_include(),
            "-DNDEBUG",  # the assertions in Python's headers would put their path in the wheel
            f"-DCS_CUDA_VERSION={cuda.version if cuda else 0}",
        ]
        if cuda and ext.name == PLUGIN.name:
            archs = cuda.architectures()
            includes = [word for folder in cuda.includes for word in ("-isystem", str(folder))]
            c_command += includes
            python.append(f'-DCS_CUDA_ARCHITECTURES="{" ".join(f"sm_{arch}" for arch in archs)}"')
            nvcc_command = [str(cuda.nvcc), "-std=c++17", "-O3", "-Isrc", *includes, *setting("CPPFLAGS")]
            nvcc_command += [
                "-Xcompiler",
                ",".join([*HOST_FLAGS, "-fno-exceptions", "-fno-threadsafe-statics"]),
            ]
            nvcc_command += [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in archs]
            nvcc_command += [
                f"-gencode=arch=compute_{arch},code=compute_{arch}" for arch in sorted({archs[0], archs[-1]})
            ]
            nvcc_command += ["-Xfatbin=-compress-all", *(["-Werror=all-warnings"] if WERROR else [])]
            nvcc_command += setting("NVCCFLAGS")
            # No run path: cusolvepy._libraries loads one consistent set before this module.
            link = [*map(str, cuda.libraries), *link, "-lrt", "-lstdc++", "-Wl,--exclude-libs,ALL"]

        def command_for(source: str) -> list[str]:
            if source.endswith(".cu"):
                return nvcc_command
            return c_command + python if Path(source).parent.name == "python" else c_command

        slowest_first = sorted(map(str, ext.sources), key=lambda source: not source.endswith(".cu"))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            objects = list(pool.map(lambda path: self.compile_one(path, command_for(path)), slowest_first))
        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        run([*cc, "-shared", *objects, *link, "-Wl,-z,nodelete", *setting("LDFLAGS"), "-o", str(target)])

    def compile_one(self, source: str, command: list[str]) -> str:
        tag = sha256(shlex.join(command).encode()).hexdigest()[:12]
        output = Path(self.build_temp, tag, source + ".o")
        needs = output.with_suffix(".d")
        if output.exists() and needs.exists():
            inputs = [Path(word) for word in needs.read_text().split() if word.startswith("src/")]
            if all(path.exists() and path.stat().st_mtime < output.stat().st_mtime for path in inputs):
                return str(output)
        output.parent.mkdir(parents=True, exist_ok=True)
        print("compiling", source, flush=True)
        run([*command, "-MD", "-MF", str(needs), "-c", source, "-o", str(output)])
        return str(output)


def run(command: list[str]) -> None:
    try:
        subprocess.run(command, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"the build failed: {error}") from None


EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]

setup(
    ext_modules=[CORE] if CUDA == "0" else [CORE, PLUGIN],
    cmdclass={"build_ext": Build},
    setup_requires=toolkit.BUILD_WHEELS if NEEDS_WHEELS else [],
    install_requires=["numpy>=2", "scipy>=1.13", *(EXTRAS["cu13"] if NEEDS_WHEELS else [])],
)
