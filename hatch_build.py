"""Compiles the kernels when doomq is installed. After editing them, install it again or run this file."""

import hashlib
import platform
import subprocess
import sys
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent
SOURCE = ROOT / "src/doomq/network/compiled/kernels.c"
# Not this machine's own processor: a wheel travels, and runs then round alike wherever it goes.
PROCESSOR = "x86_64_v3" if platform.machine() == "x86_64" else "baseline"
FLAGS = ["-O3", "-s", "-shared", "-fPIC", f"-mcpu={PROCESSOR}", "-fno-math-errno", "-Wall"]


def compile_kernels():
    for old in SOURCE.parent.glob("*.so"):
        old.unlink()
    library = SOURCE.with_name(f"kernels-{hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:12]}.so")
    subprocess.run([sys.executable, "-m", "ziglang", "cc", *FLAGS, SOURCE, "-o", library, "-lm"], check=True)
    return library


class Kernels(BuildHookInterface):
    def initialize(self, version, build_data):
        build_data["artifacts"].append(str(compile_kernels().relative_to(ROOT)))
        build_data.update(pure_python=False, infer_tag=True)


if __name__ == "__main__":
    print(compile_kernels())
