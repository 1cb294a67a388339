"""What `export` takes."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from bigclust.api.options import RUN, output
from bigclust.options import Location, Option, Options


@dataclass(frozen=True, eq=False)
class ExportOptions(Options):
    """Write one line for each row of RUN's input, with its id, cluster and class."""

    run: Annotated[Location, RUN]
    out: Annotated[Location, output("A name that ends in .csv or .parquet.")]
    _: KW_ONLY
    overwrite: Annotated[bool, Option("Replace the file if it exists.")] = False
