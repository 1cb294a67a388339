"""Whether the rows hold groups at all.

k-means cuts any cloud into tidy pieces, and its indices cannot tell those from groups. So the verdict is that
of the method auto on a sample: there is structure if a valley in the density parts any two clusters.
"""

from bigclust.engine.rows import Rows
from bigclust.kmeans.coreset import Coreset, DrawCoreset
from bigclust.kmeans.fit import SAMPLE_BYTES
from bigclust.methods.auto.discovery import discover
from bigclust.methods.auto.sampling import SAMPLE_ROWS
from bigclust.text import counted

_FEWEST_ROWS = 4000  # They show about a hundred groups.
_ROWS_PER_CLUSTER = 40  # the same density, for a sweep that goes beyond a hundred


def draw_for_verdict(rows: Rows, largest_k: int, seed: int) -> DrawCoreset:
    size = min(max(_FEWEST_ROWS, _ROWS_PER_CLUSTER * largest_k), SAMPLE_ROWS, SAMPLE_BYTES // rows.row_bytes)
    return DrawCoreset(size, rows.n_rows, seed)


def count_groups(sample: Coreset, seed: int) -> int:
    return int(discover(sample, seed).leaves.leaf_clusters.max()) + 1


def structure_notes(groups: int, k: int, is_tree: bool) -> list[str]:
    """What to say of k clusters, given the number of groups that the density shows."""
    if groups == 1 and k == 1:
        return ["There is no clear structure: the rows form one cloud, with no valley in their density."]
    if groups == 1:
        return [
            "There is no clear structure: the rows form one cloud, with no valley in their density, and the "
            "clusters are only slices of it."
        ]
    if groups >= 2 * k and not is_tree:
        return [
            f"A sample of the rows shows about {counted(groups, 'separate group')}, so each of these "
            "clusters may hold several. The method auto finds them."
        ]
    return []
