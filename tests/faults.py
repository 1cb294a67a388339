"""Failing at every write, rename and delete in turn, in a folder on disk or at a memory:// URL.

    for state in crashes(folder, action):   # the folder is as a kill left it
        ...
    for state in failures(folder, action):  # one step failed, and `state.error` is what the action raised
        ...

`state.step` says where, for a failing assertion's message. Every write that goes through Python is seen.
"""

import errno
import os
import shutil
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import fsspec
from fsspec.implementations.memory import MemoryFileSystem

_EVENTS = {"os.rename", "os.remove", "os.rmdir", "os.link", "os.truncate", "shutil.rmtree"}
_listeners = []


@dataclass
class State:
    step: str
    error: Exception | None = None


def _audit(event, arguments):
    if not _listeners:
        return
    if event in _EVENTS or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        path = arguments[0]
        if event in ("os.remove", "os.rmdir") and arguments[1] not in (None, -1):
            _listeners[-1](event, None)  # shutil.rmtree goes by descriptors, which have no path.
        elif not isinstance(path, int):
            _listeners[-1](event, str(Path(os.fsdecode(path)).absolute()))


sys.addaudithook(_audit)


@contextmanager
def before_each_step(folder, call):
    """`call` gets a description of the step that is about to change something in the folder."""
    root, lock, busy = str(folder).replace("memory://", "/"), threading.RLock(), threading.local()

    def listen(event, path):
        if (path is None or path.startswith(root)) and not getattr(busy, "now", False):
            with lock:
                busy.now = True
                try:
                    call(f"{event} {(path or '').removeprefix(root)}")
                finally:
                    busy.now = False

    def announced(name):
        method = getattr(MemoryFileSystem, name)

        def step(self, path, *arguments, **keywords):
            listen(name, self._strip_protocol(path))
            return method(self, path, *arguments, **keywords)

        return step

    steps = {name: announced(name) for name in ("pipe_file", "rm_file", "cp_file")}
    _listeners.append(listen if not str(folder).startswith("memory://") else lambda *_: None)
    try:
        with mock.patch.multiple(MemoryFileSystem, **steps):
            yield
    finally:
        _listeners.pop()


def contents(folder):
    """The content of each file by its path within the folder."""
    filesystem, root = fsspec.url_to_fs(str(folder))
    while True:
        try:
            return {path[len(root) + 1 :]: filesystem.cat_file(path) for path in filesystem.find(root)}
        except (FileNotFoundError, RuntimeError):  # Another thread finished a step meanwhile.
            continue


def restore(folder, files):
    filesystem, root = fsspec.url_to_fs(str(folder), **({} if "://" in str(folder) else {"auto_mkdir": True}))
    if "://" in str(folder):
        for path in filesystem.find(root):
            filesystem.rm_file(path)
    else:
        shutil.rmtree(root, ignore_errors=True)
    for name, content in files.items():
        filesystem.pipe_file(f"{root}/{name}", content)


def crashes(folder, action, only=lambda step: True):
    """Run the action once. Then put the folder in each distinct state that it went through, the last too.

    Files get new times, so keep the action's inputs outside the folder.
    """
    states, seen = [], {}

    def remember(step):
        if only(step):  # States share the contents that they have in common, or they would take gigabytes.
            files = {name: seen.setdefault(content, content) for name, content in contents(folder).items()}
            if not states or files != states[-1][1]:
                states.append((step, files))

    with before_each_step(folder, remember):
        action()
    assert states, "the action changed nothing in the folder"
    for step, files in [*states, ("the end", contents(folder))]:
        files.pop(".lock", None)  # It dies with its process, or lapses.
        restore(folder, files)
        yield State(step)


def failures(folder, action, only=lambda step: True, code=errno.ENOSPC):
    """Run the action again and again from the folder's present state. Each time, one later step fails."""
    start, failing = contents(folder), 0
    while True:
        steps, error = [], None

        def fail(step, steps=steps, failing=failing):
            if only(step):
                steps.append(step)
                if len(steps) == failing + 1:
                    raise OSError(code, os.strerror(code))

        restore(folder, start)
        try:
            with before_each_step(folder, fail):
                action()
        except Exception as raised:
            error = raised
        if len(steps) <= failing:
            if error:
                raise error
            assert failing, "the action changed nothing in the folder"
            return
        yield State(steps[failing], error)
        failing += 1
