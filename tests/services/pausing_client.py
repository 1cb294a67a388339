"""bigclust.run, stopping in the middle of each stage so that a test can break something."""

import json
import sys

import zarr

import bigclust
from bigclust.deploy.connect import connected
from bigclust.engine.progress import Watcher, watched_by


class Pausing(Watcher):
    def __init__(self):
        self.seen = set()

    def advance(self, stage, fraction):
        if fraction > 0 and stage not in self.seen:
            self.seen.add(stage)
            print(stage, flush=True)
            input()


arguments = json.loads(sys.argv[1])
if arguments.pop("in_memory", False):
    arguments["X"] = zarr.load(arguments["X"])
with watched_by(Pausing()), connected(**arguments.pop("where")):
    bigclust.run(**arguments)
