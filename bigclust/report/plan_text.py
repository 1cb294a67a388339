"""A run's plan as text for people."""

from dask.utils import format_bytes

from bigclust.runs.summaries.plan import Memory, Plan
from bigclust.text import and_more, printable, span


def of_plan(plan: Plan) -> str:
    lines = [*_columns(plan), *plan.notes]
    if plan.memory and plan.disk:
        size = format_bytes(plan.disk.bytes) if plan.disk.bytes else f"{plan.disk.bytes_per_row} bytes a row"
        lines += [_reads(plan), *_memory(plan.memory, plan.rows is not None), f"Disk: about {size}."]
    return "\n".join([*map(printable, lines), "This is a prediction. Nothing was written."])


def _columns(plan: Plan) -> list[str]:
    if plan.scales is None:
        return []
    if plan.bytes is None:
        lines = [f"{plan.n_features:,} features. The rows are counted when the table is read."]
    else:
        size = f"{format_bytes(plan.bytes)} in {plan.blocks:,} blocks"
        lines = [f"{plan.rows:,} rows by {plan.n_features:,} features: {size}."]
    if plan.layout:
        roles = {"features": plan.layout.columns, **vars(plan.layout.roles)}
        lines += [
            f"{role}: {and_more([names] if isinstance(names, str) else names)}"
            for role, names in roles.items()
            if names and isinstance(names, str | tuple)
        ]
    lines += [f"Group {name}: scale {scale}." for name, scale in plan.scales.items()]
    own = "".join(f", {n} = {plan.settings[n]}" for n in ("m", "min_cluster_size") if plan.settings.get(n))
    return [*lines, f"Method {plan.method}{own}, k = {span(plan.k) or 'as the data shows'}."]


def _reads(plan: Plan) -> str:
    reads = {stage: count for stage, count in (plan.reads or {}).items() if count != 0}
    parts = ", ".join(f"{stage} {count or 'as the method needs'}" for stage, count in reads.items())
    total = f"{'more than' if None in reads.values() else 'about'} {sum(filter(None, reads.values()))}"
    pairs = " Exact indices also compare all pairs of rows." if plan.all_pairs else ""
    return f"Reads of the data: {total} ({parts}).{pairs}"


def _memory(memory: Memory, counted: bool) -> list[str]:
    limit = f" of {format_bytes(memory.limit)}" if memory.limit else ""
    where = f" on each of {memory.workers} workers" if memory.workers > 1 else ""
    needed, libraries, sample, thread = map(
        format_bytes, (memory.needed, memory.libraries, memory.sample, memory.each_thread)
    )
    lines = [
        f"Memory: about {needed}{limit}{where} (libraries {libraries}, sample {sample}, "
        f"{memory.threads} threads at {thread})."
    ]
    if memory.keeps_data and counted:
        lines.append(f"There is room to keep the data, {format_bytes(memory.kept)} more, which saves reads.")
    return [*lines, *filter(None, [memory.problem])]
