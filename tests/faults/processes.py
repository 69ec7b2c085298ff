"""Real processes for schedules, forked from a server that has already imported the package."""

import multiprocessing
from dataclasses import dataclass

import nbfileops

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.faults.preloaded"])


@dataclass
class Remote:
    """Enough of a place for another process to reach it."""

    url: str
    account: tuple

    @classmethod
    def of(cls, place):
        return cls(place.url, (place.rig.name, place.rig.url, place.rig.settings))

    def log_in(self):
        nbfileops.FileOps.instance().retry_interval = 0.01
        name, url, settings = self.account
        if settings is not None:
            nbfileops.add_account(name, url, **settings)
