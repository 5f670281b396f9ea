"""Finding the CUDA toolkit to build with: an installed one, or else NVIDIA's wheels."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

# The nvcc wheel does not pin its own parts, so the meta-package must. The headers of 13.2 are the first that
# agree with glibc 2.42's about rsqrt. Its cubins run on every driver that serves CUDA 13.
BUILD_WHEELS = ["cuda-toolkit[nvcc,cudart,crt,nvvm,cccl,cublas,cusolver,cusparse,nvjitlink]==13.2.*"]
SUPPORTED_MAJORS = (12, 13)
# A cubin also runs on later GPUs of its own major version. Any other compiles the first or last PTX.
ARCHITECTURES = (80, 90, 100, 120)
LIBRARIES = ("cusolver", "cublas", "cusparse")


@dataclass(frozen=True)
class Toolkit:
    nvcc: Path
    includes: list[Path]
    libraries: list[Path]  # to link, the static runtime last
    version: int  # as CUDART_VERSION gives it

    def complaint(self) -> str:
        """Why it cannot compile with this machine's C library and compiler, or nothing if it can."""
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "trial.cu")
            source.write_text("#include <cmath>\n__global__ void root(double *x) { *x = sqrt(*x); }\n")
            flags = [
                word for name in ("CPPFLAGS", "NVCCFLAGS") for word in shlex.split(os.environ.get(name, ""))
            ]
            flags += [word for include in self.includes for word in ("-isystem", str(include))]
            flags += ["-std=c++17", "-arch=sm_80", "-o", f"{source}.o"]
            trial = subprocess.run([self.nvcc, *flags, "-c", source], capture_output=True, text=True)
        lines = trial.stderr.splitlines() or ["nvcc failed"]
        return next((line for line in lines if "error" in line), lines[0]) if trial.returncode else ""

    def architectures(self) -> list[int]:
        known = [int(number) for number in re.findall(r"sm_(\d+)", _output(self.nvcc, "--list-gpu-code"))]
        setting = os.environ.get("CUSOLVEPY_CUDA_ARCHS", "").strip()
        if not setting:
            return [number for number in ARCHITECTURES if number in known]
        words = re.split(r"[,;\s]+", setting.replace("sm_", "").replace(".", ""))
        if not all(word.isdigit() and int(word) in known and int(word) >= ARCHITECTURES[0] for word in words):
            usable = sorted(number for number in known if number >= ARCHITECTURES[0])
            raise SystemExit(f"CUSOLVEPY_CUDA_ARCHS={setting!r}: choose from {usable}, as in '90' or '80,90'")
        return sorted({int(word) for word in words})


def _output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _first(folders: list[Path], pattern: str) -> Path | None:
    """The match with the shortest name in the first folder that has one. Wheels hold no unversioned names."""
    for folder in folders:
        if matches := sorted(folder.glob(pattern), key=lambda path: len(path.name)):
            return matches[0]
    return None


def _inspect(root: Path) -> Toolkit | None:
    """The toolkit under a folder, if it is whole and of a version that we support."""
    nvcc = root / "bin" / "nvcc"
    if not os.access(nvcc, os.X_OK):
        return None
    release = re.search(r"release (\d+)\.(\d+)", _output(nvcc, "--version"))
    if not release or int(release[1]) not in SUPPORTED_MAJORS:
        return None
    homes = [root, *sorted(root.glob("targets/*"))]
    includes = [home / "include" for home in homes if (home / "include").is_dir()]
    folders = [
        folder for home in homes for folder in (home / "lib64", home / "lib", *home.glob("lib/*-linux-gnu"))
    ]
    found = [_first(folders, f"lib{name}.so*") for name in LIBRARIES] + [
        _first(folders, "libcudart_static.a")
    ]
    libraries = [path for path in found if path]
    if len(libraries) < len(found) or not _first(includes, "cusolverDn.h"):
        return None
    # Naming the system's own folder would reorder the compiler's search for its headers.
    includes = [folder for folder in includes if folder != Path("/usr/include")]
    return Toolkit(nvcc, includes, libraries, 1000 * int(release[1]) + 10 * int(release[2]))


def installed() -> Toolkit | None:
    roots = [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    if nvcc := shutil.which("nvcc"):
        roots += [Path(nvcc).resolve().parents[1], Path(nvcc).parents[1]]
    roots += [Path("/usr/local/cuda"), Path("/opt/cuda")]
    for toolkit in filter(None, map(_inspect, dict.fromkeys(root.resolve() for root in roots))):
        if not (complaint := toolkit.complaint()):
            return toolkit
        print(f"Passing over {toolkit.nvcc}, which cannot compile here: {complaint}", file=sys.stderr)
    return None


def from_wheels() -> Toolkit:
    roots = (Path(entry) / "nvidia" / "cu13" for entry in sys.path)
    if toolkit := next(filter(None, map(_inspect, roots)), None):
        return toolkit
    raise SystemExit(
        "No working CUDA 12 or 13 toolkit was found, and NVIDIA's wheels are not in the build environment. "
        f"Set CUDA_HOME, or run `pip install '{BUILD_WHEELS[0]}'`, or set CUSOLVEPY_CUDA=0 to build for the "
        "CPU."
    )
