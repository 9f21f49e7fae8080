"""Finds a cuda backend that loads on this machine's GPU, and says how to run programs with it."""

import importlib.util
import lzma
import os
import re
import shutil
import subprocess
from pathlib import Path

import harness
from sections import FailedError, Shell

BUILD = harness.BINARY.parents[1]
PLUGINS = BUILD / "lib/trainhost"
SUITE = BUILD / "test-bin/backends_cuda"
PJRT_SUITE = BUILD / "test-bin/backends_pjrt"
SUITE_NOT_RUN = 77  # its exit status where the machine lacks what it needs
PACKED_LIBRARIES = harness.ROOT / "libraries"  # of a bundle


def ask_nvidia_smi(fields: str) -> str:
    """Of the first GPU; empty where there is none."""
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.partition("\n")[0]


def toolkit_folders() -> list[Path]:
    """nvcc is asked where its toolkit is, since the one on the PATH may be a script."""
    command = ["nvcc", "--dryrun", "-E", "any.cu"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    folders = re.findall(r"^#\$ _HERE_=(.*)", done.stderr, re.MULTILINE)
    return [Path(folder).resolve().parent for folder in folders]


def wheel_folders() -> list[Path]:
    """Where PyTorch's wheels keep NVIDIA's libraries, each with lib/ and include/."""
    wheels = importlib.util.find_spec("nvidia")
    tops = wheels.submodule_search_locations or [] if wheels else []
    return sorted(lib.parent for top in tops for lib in Path(top).glob("*/lib"))


class Machine:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.libraries = scratch / "libraries"  # a bundle's, unpacked
        self.library_path = [*filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
        self.cuda_plugins = Path(os.environ.get("TRAINHOST_PLUGIN_PATH") or PLUGINS).resolve()

    def environment(self) -> dict[str, str]:
        """For trainhost's programs, and not for PyTorch."""
        return {
            "LD_LIBRARY_PATH": ":".join([*self.library_path, str(self.libraries)]),
            "TRAINHOST_PLUGIN_PATH": str(self.cuda_plugins),
        }

    def suite(self, part: str) -> list[object]:
        return [
            SUITE,
            self.cuda_plugins / "backend_cuda.so",
            part,
            PLUGINS / "backend_reference.so",
        ]

    def unpack_libraries(self) -> None:
        self.libraries.mkdir()
        for packed in PACKED_LIBRARIES.glob("*.xz"):
            (self.libraries / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))

    def loads(self, shell: Shell) -> bool:
        if (self.cuda_plugins / "backend_cuda.so").exists():
            status = shell.status_of(self.suite("load"), self.environment())
            if status == SUITE_NOT_RUN:
                raise FailedError(f"this machine has no GPU that works: {shell.last_line()}")
            return status == 0
        if not ask_nvidia_smi("name"):
            raise FailedError("this machine has no GPU that works: nvidia-smi shows none")
        return False

    def add_nvidias_libraries(self) -> None:
        tops = toolkit_folders() + wheel_folders()
        folders = (top / lib for top in tops for lib in ("lib64", "lib"))
        self.library_path += [str(folder) for folder in folders if folder.is_dir()]

    def compile(self, shell: Shell) -> None:
        if not shutil.which("cmake"):
            raise FailedError("the backend does not load, and there is no CMake to compile it")
        folder = self.scratch / "build"
        options = [f"-DCMAKE_PREFIX_PATH={';'.join(map(str, wheel_folders()))}"]
        if capability := ask_nvidia_smi("compute_cap").replace(".", ""):
            options.append(f"-DCMAKE_CUDA_ARCHITECTURES={capability}")
        shell.run(["cmake", "-S", Path(__file__).parent, "-B", folder, *options], {})
        shell.run(["cmake", "--build", folder, "--parallel", harness.CORES], {})
        self.cuda_plugins = folder / "lib/trainhost"

    def find_backend(self, shell: Shell) -> str:
        """The one that was built beforehand, with the machine's libraries; else a new one."""
        if not SUITE.exists():
            raise FailedError(f"{SUITE} is missing: run tools/test.sh, or build with libcmocka-dev")
        origin = "built beforehand"
        if not self.loads(shell):
            self.add_nvidias_libraries()
            if not self.loads(shell):
                self.compile(shell)
                origin = "compiled here"
                if not self.loads(shell):
                    raise FailedError(shell.last_line())
        gpu = ask_nvidia_smi("memory.total,driver_version").replace(", ", ", driver ")
        processor = f"{harness.CORES} cores of {harness.processor_name()}"
        return "; ".join(filter(None, [shell.last_line(), origin, gpu, processor]))
