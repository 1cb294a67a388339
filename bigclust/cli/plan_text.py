"""A run's plan as text for people."""

from typing import Any

from bigclust.cli.text import printable

_MOST_NAMES = 12


def of_plan(plan: dict[str, Any]) -> str:
    lines = [*_columns(plan), *plan["notes"]]
    if "memory" in plan:
        lines += [_reads(plan), *_memory(plan["memory"], plan["rows"] is not None), _disk(plan["disk"])]
    return "\n".join([*map(printable, lines), "This is a prediction. Nothing was written."])


def _size(count: int) -> str:
    from dask.utils import format_bytes

    return format_bytes(count)


def _listed(names: list[Any]) -> str:
    rest = len(names) - _MOST_NAMES
    return ", ".join(map(str, names[:_MOST_NAMES])) + (f" and {rest:,} more" if rest > 0 else "")


def _columns(plan: dict[str, Any]) -> list[str]:
    if plan["n_features"] is None:
        return []
    if plan["rows"] is None:
        lines = [f"{plan['n_features']:,} features. The rows are counted when the table is read."]
    else:
        size = f"{_size(plan['bytes'])} in {plan['blocks']:,} blocks"
        lines = [f"{plan['rows']:,} rows by {plan['n_features']:,} features: {size}."]
    if layout := plan["layout"]:
        roles = {"features": layout["columns"], **layout["roles"]}
        lines += [
            f"{role}: {_listed([names] if isinstance(names, str) else names)}"
            for role, names in roles.items()
            if names and role != "truth_is_external"
        ]
    lines += [f"Group {name}: scale {scale}." for name, scale in plan["scales"].items()]
    settings = plan.get("settings", {})
    own = "".join(f", {name} = {settings[name]}" for name in ("m", "min_cluster_size") if settings.get(name))
    ks = plan["k"]
    span = f"{ks[0]} to {ks[-1]}" if len(ks) == ks[-1] - ks[0] + 1 > 2 else _listed(ks)
    return [*lines, f"Method {plan['method']}{own}, k = {span}."]


def _reads(plan: dict[str, Any]) -> str:
    reads = {stage: count for stage, count in plan["reads"].items() if count != 0}
    parts = ", ".join(f"{stage} {count or 'as the method needs'}" for stage, count in reads.items())
    total = f"{'more than' if None in reads.values() else 'about'} {sum(filter(None, reads.values()))}"
    pairs = " Exact indices also compare all pairs of rows." * plan["all_pairs"]
    return f"Reads of the data: {total} ({parts}).{pairs}"


def _memory(memory: dict[str, Any], counted: bool) -> list[str]:
    limit = f" of {_size(memory['limit'])}" if memory["limit"] else ""
    where = f" on each of {memory['workers']} workers" if memory["workers"] > 1 else ""
    lines = [
        f"Memory: about {_size(memory['needed'])}{limit}{where} (libraries {_size(memory['libraries'])}, "
        f"sample {_size(memory['sample'])}, {memory['threads']} threads at {_size(memory['each_thread'])})."
    ]
    if memory["keeps_data"] and counted:
        lines.append(f"There is room to keep the data, {_size(memory['kept'])} more, which saves reads.")
    return [*lines, *filter(None, [memory["problem"]])]


def _disk(disk: dict[str, Any]) -> str:
    return "Disk: about " + (
        f"{_size(disk['bytes'])}." if disk["bytes"] else f"{disk['bytes_per_row']} bytes a row."
    )
