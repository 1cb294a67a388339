"""What `review` takes."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from bigclust.api.options import RUN
from bigclust.errors import InputError
from bigclust.options import Location, Option, Options

_LAST_PORT = 65535


@dataclass(frozen=True, eq=False)
class ReviewOptions(Options):
    """Look at RUN's defects and label them, in a browser.

    It prints its address, which only this machine can reach, and serves until Ctrl-C.
    """

    run: Annotated[Location, RUN]
    _: KW_ONLY
    port: Annotated[int | None, Option("The port to serve on.", "N", "any free one", least=0)] = None
    no_browser: Annotated[bool, Option("Only print the address, as for an SSH tunnel.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.port and self.port > _LAST_PORT:
            raise InputError(f"--port is {self.port}. It must be {_LAST_PORT} or less.")
