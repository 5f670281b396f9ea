"""Building the strict backend and putting it in CUDA's place. Subinterpreters use this too."""

import hashlib
import os
import shlex
import sys
import sysconfig
from pathlib import Path

from cusolvepy import _core
from cusolvepy._runtime import devices

ROOT = Path(__file__).resolve().parents[1]
CAPACITY = 2**31


def compile_c(output, *arguments):
    import subprocess

    words = shlex.split(" ".join(os.environ.get(name, "") for name in ("CFLAGS", "LDFLAGS")))
    compiler = shlex.split(os.environ.get("CC") or "cc")
    subprocess.run([*compiler, "-shared", "-fPIC", *words, *map(str, arguments), "-o", output], check=True)


def build_strict():
    """The folder of the _strict module, which is compiled if its sources or flags have changed."""
    sources = [*sorted((ROOT / "tests/strict").glob("*.c")), ROOT / "src/base/status.c"]
    headers = sorted(
        [*ROOT.glob("tests/strict/*.h"), *ROOT.glob("src/backend/*.h"), *ROOT.glob("src/base/*.h")]
    )
    digest = hashlib.sha256((sys.version + os.environ.get("CFLAGS", "")).encode())
    for path in sources + headers:
        digest.update(path.read_bytes())
    folder = ROOT / "build" / f"strict-{digest.hexdigest()[:12]}"
    if not (folder / "_strict.so").exists():
        folder.mkdir(parents=True, exist_ok=True)
        flags = [
            "-std=c11",
            "-O1",
            "-g",
            "-D_GNU_SOURCE",
            "-fvisibility=hidden",
            "-pthread",
            f"-I{ROOT / 'src'}",
        ]
        flags += ["-Wall", "-Wextra", "-Wno-unused-parameter", "-isystem", sysconfig.get_path("include")]
        flags += ["-Werror"] if os.environ.get("CUSOLVEPY_WERROR") == "1" else []
        draft = folder / f"draft-{os.getpid()}"
        compile_c(draft, *flags, *sources)
        draft.replace(folder / "_strict.so")
    return str(folder)


class Strict:
    """The strict backend's numbers as attributes (see strict_state in strict/strict.h), and its controls."""

    def __init__(self, folder):
        sys.path.append(folder)
        import _strict

        vars(self).update(module=_strict, plugin=_strict.attach(_core.cpu_plugin))
        self.capacity, self.singularity = CAPACITY, -1

    def __getattr__(self, name):
        return self.module.swap(name)

    def __setattr__(self, name, value):
        self.module.swap(name, value)

    def install(self):
        """Makes device="cuda" mean this backend."""
        devices._known.plugin = self.plugin
        devices._known.forget_verdict()

    def calls(self):
        """The vendor's calls since the last look."""
        return self.module.take_log().splitlines()

    def live(self):
        return {name: getattr(self, name) for name in ("blocks", "queues", "events", "handles")}

    def check(self):
        breach = self.module.take_breach()
        assert not breach, breach
