"""Starts the `loadonce` command in a process that is set up for it. A library must not do these things."""

import atexit
import gc
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_NEVER_USED = {"pandas", "pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._hdfs", "pyarrow._s3fs"}


def main() -> None:
    _reuse_freed_memory()
    _start_quickly()
    # Threads take turns between short Arrow calls; by default each turn can wait 5 ms.
    sys.setswitchinterval(0.001)
    status: list[int] = []
    # The first to be registered runs last.
    atexit.register(_exit_at_once, status)
    try:
        from loadonce import cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(130)
    except SystemExit as exit:
        status += [exit.code] if isinstance(exit.code, int) else []
        raise


def _reuse_freed_memory() -> None:
    """Otherwise each block of a few megabytes goes back to the kernel, and is faulted in again."""
    # Four threads leave no room under the bound on memory to keep it long.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "500" if (os.cpu_count() or 1) < 4 else "250")
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_MMAP_THRESHOLD, 16 << 20)
            mallopt(_M_TRIM_THRESHOLD, 32 << 20)


def _start_quickly() -> None:
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.meta_path.insert(0, _WithoutOptions())
    modules = 0

    def spare_imports(phase: str, _: object) -> None:
        """Imports make many objects and no garbage."""
        nonlocal modules
        if phase == "start" and len(sys.modules) > modules:
            modules = len(sys.modules)
            gc.freeze()

    gc.callbacks.append(spare_imports)
    # Any higher, and a cycle could hold on to too many blocks.
    gc.set_threshold(10_000)


class _WithoutOptions:
    """Arrow imports each optional module that it finds. Only large JSON needs NumPy, and without Arrow."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in _NEVER_USED or (name == "numpy" and "loadonce.jsontext.spans" not in sys.modules):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def _exit_at_once(status: list[int]) -> None:
    """Threads have ended and files are closed, so all that this skips is freeing objects one by one."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except (OSError, ValueError):
        # A command that failed has said why. Otherwise Python does.
        if not any(status):
            return
    if status:
        os._exit(status[0])


if __name__ == "__main__":
    main()
