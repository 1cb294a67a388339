"""`bigclust ingest`: images or tables into a feature store."""

from bigclust.api.options import IngestOptions
from bigclust.data.locations import public_name
from bigclust.errors import InputError
from bigclust.ingest.options import Reading
from bigclust.ingest.pipeline import ingest, mention_idle_workers, refuse_idle_formats
from bigclust.options import takes
from bigclust.report import text
from bigclust.runs.inputs import as_source
from bigclust.runs.summaries.summary import StoreSummary


@takes(IngestOptions)
def ingest_data(options: IngestOptions) -> StoreSummary:
    """Read tables, arrays or images into the feature store `out`, and return a summary of it."""
    sources, reading = as_source(options.sources), options.part(Reading)
    if options.seed and not reading.sample:
        raise InputError("--seed draws the rows of --sample, and nothing else here is random. Omit it.")
    refuse_idle_formats(sources, reading)
    mention_idle_workers(sources, reading)
    store = ingest(
        sources, options.out, reading, seed=options.seed, append=options.append, overwrite=options.overwrite
    )
    summary = StoreSummary(
        store=public_name(store.path),
        rows=store.rows,
        n_features=len(store.columns),
        layout=store.layout,
        notes=store.notes,
    )
    return summary.shown_as(text.of_store(summary))
