"""A full disk gives one clear message and loses nothing, and with room the same command finishes."""

from functools import partial

import pytest
from child_processes import on_a_small_disk
from scenarios import spread

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("mounts")]
_PAGE = 4096


def test_a_full_disk(trial):
    sizes = sorted(size + _PAGE for size in trial.sizes.values()) or [_PAGE]
    # A store's features are most of the bytes, so some disks have room for that file and little more.
    rooms = {0, *spread(sum(sizes)), *(sizes[-1] + more for more in spread(sum(sizes[:-1]) + _PAGE))}
    statuses = set()
    for room in sorted(rooms):
        outcome = trial.run(partial(on_a_small_disk, trial.disk, room))
        statuses.add(outcome.status)
        assert outcome.status == 0 or "Error: The disk is full" in outcome.stderr, (room, outcome.stderr)
        assert "Traceback" not in outcome.stderr, room
        trial.check(f"{room} bytes free")
    assert statuses - {0} == {1}
