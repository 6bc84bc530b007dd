"""Finding the openings that prompts share, such as a system message or worked examples."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

# A prefix is computed in a pass of its own, which costs about as much as this many tokens.
_PASS_TOKENS = 32


class Family(NamedTuple):
    """Prompts, by index, whose first `shared` tokens are the same. Each has at least one token more."""

    shared: int
    rows: list[int]

    @property
    def saving(self) -> int:
        return self.shared * (len(self.rows) - 1) - _PASS_TOKENS if self.shared else 0


def find_families(prompts: Sequence[list[int]]) -> list[Family]:
    """Divide the prompts so that computing each family's prefix once saves the most tokens."""
    # The prompts' tree of prefixes, parents before children. Recursion could run too deep.
    nodes = [_family(prompts, list(range(len(prompts))))] if prompts else []
    children: list[range] = []
    for node in nodes:
        branches = defaultdict(list)
        for row in node.rows:
            branches[prompts[row][node.shared]].append(row)
        first = len(nodes)
        if len(branches) > 1:
            nodes += [_family(prompts, rows) for rows in branches.values()]
        children.append(range(first, len(nodes)))
    best: dict[int, list[Family]] = {}
    for index in reversed(range(len(nodes))):
        split = [family for child in children[index] for family in best.pop(child)]
        choices = [[Family(0, nodes[index].rows)], [nodes[index]], *([split] if split else [])]
        best[index] = max(choices, key=lambda families: sum(family.saving for family in families))
    return best.get(0, [])


def _family(prompts: Sequence[list[int]], rows: list[int]) -> Family:
    members = [prompts[row] for row in rows]
    first, last, most = min(members), max(members), min(map(len, members)) - 1
    return Family(next((i for i in range(most) if first[i] != last[i]), most), rows)
