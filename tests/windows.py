"""Run the `cassim` command under simulated rules of Windows: `python windows.py ARGUMENTS`. Needs Linux's /proc."""

import errno
import fcntl
import multiprocessing.context
import os
import signal
import sys
from pathlib import Path

import filelock  # noqa: F401 (chooses its kind of lock by the real system)

fsync, open_descriptor = os.fsync, os.open


def fsync_if_writable(descriptor):
    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
        raise OSError(errno.EBADF, "Bad file descriptor")
    fsync(descriptor)


def is_ours(frame):
    return frame.f_globals.get("__name__", "").startswith("cassim")


def open_unless_folder(path, *arguments, **options):
    if is_ours(sys._getframe(1)) and Path(path).is_dir():
        raise PermissionError(errno.EACCES, "Permission denied", path)
    return open_descriptor(path, *arguments, **options)


def files_in_use():
    opened = {str(link.resolve()) for link in Path("/proc/self/fd").iterdir()}
    return opened | {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text("utf-8").splitlines()}


def refuse_what_windows_does(event, arguments):
    paths = {"os.rename": arguments[:2], "os.remove": arguments[:1], "shutil.rmtree": arguments[:1]}.get(event, ())
    for path in (Path(os.fsdecode(each)) for each in paths):
        if path.is_absolute() and any(f"{used}/".startswith(f"{path}/") for used in files_in_use()):
            raise PermissionError(errno.EACCES, "The file is in use", str(path))
    if event == "os.rename" and Path(os.fsdecode(arguments[1])).is_dir():
        raise PermissionError(errno.EACCES, "A folder cannot be replaced", arguments[1])


def import_as_on_windows(name, *arguments, original=__import__, **options):
    if name in ("resource", "fcntl", "pwd", "grp") and is_ours(sys._getframe(1)):
        raise ModuleNotFoundError(f"No module named {name!r}")
    return original(name, *arguments, **options)


if __name__ == "__main__":
    import torch  # noqa: F401 (like Dagster, it asks the real system what there is)

    import dagster  # isort: skip # noqa: F401

    os.fsync, os.open, __builtins__.__import__ = fsync_if_writable, open_unless_folder, import_as_on_windows
    del signal.SIGHUP, signal.SIGKILL, os.killpg, multiprocessing.context._concrete_contexts["forkserver"]
    sys.addaudithook(refuse_what_windows_does)

    from cassim.cli.main import main

    main()
