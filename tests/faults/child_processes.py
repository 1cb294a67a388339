"""The command line in a process of its own, which is really killed or really runs out of disk.

The process is forked, so it has no imports to make and no kernels to load.
"""

import ctypes
import gc
import itertools
import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bigclust.cli import main

KILLED = (-signal.SIGKILL, -signal.SIGXFSZ)
_CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link", "os.truncate"}
_CLONE_NEWNS = 0x20000
_SECONDS = 120  # after which a command counts as hung


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str


def in_child(words, folder, mishap):
    """Run a command within the context `mishap()`. Its temporary files go to `folder / "tmp"`."""
    logs = [folder.with_name("stdout"), folder.with_name("stderr")]
    child = multiprocessing.get_context("fork").Process(target=_run, args=(words, folder, logs, mishap))
    child.start()
    child.join(_SECONDS)
    has_ended = not child.is_alive()
    child.kill()
    child.join()
    assert has_ended, f"{words} hung"
    return Outcome(child.exitcode, *(log.read_text() for log in logs))


def _run(words, folder, logs, mishap):
    gc.freeze()
    sys.stdout, sys.stderr = (log.open("w", buffering=1) for log in logs)
    os.dup2(sys.stderr.fileno(), 2)
    sys.unraisablehook = sys.__unraisablehook__  # pytest's would hide what users see.
    os.environ["TMPDIR"], tempfile.tempdir = str(folder / "tmp"), None
    with mishap():
        try:
            main(list(map(str, words)))
        except SystemExit as stop:
            status = stop.code
        gc.collect()
    sys.exit(status)


@contextmanager
def on_each_change(call):
    """`call` gets the number of each change that Python is about to make to a file system."""
    numbers = itertools.count()

    def listen(event, arguments):
        if event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            call(next(numbers))

    sys.addaudithook(listen)
    yield


def counting_changes():
    return on_each_change(lambda _: print("a change", file=sys.stderr))


def killed_at_change(number):
    def kill(now):
        if now == number:
            os.kill(os.getpid(), signal.SIGKILL)

    return on_each_change(kill)


@contextmanager
def killed_at_byte(size):
    """The kernel ends the process as any file grows past this size, even within a database's own code."""
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    yield


@contextmanager
def on_a_small_disk(folder, room):
    """The folder lies on a disk with `room` bytes free, which only this process sees, as by `unshare -m`."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "no mount namespace")
    _mount("--make-rprivate", "/")
    roomy = folder.rename(folder.with_name("roomy"))
    folder.mkdir()
    _mount("-t", "tmpfs", "none", folder)
    shutil.copytree(roomy, folder, dirs_exist_ok=True)
    leave_room(folder, room)
    try:
        yield
    finally:
        shutil.rmtree(roomy)
        shutil.copytree(folder, roomy)
        subprocess.run(["umount", "--lazy", folder], check=True)
        Path(roomy).replace(folder)


def leave_room(folder, room):
    _mount("-o", f"remount,size={shutil.disk_usage(folder).used + room}", folder)


def _mount(*arguments):
    subprocess.run(["mount", *arguments], check=True)
