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
    if not prompts:
        return []
    nodes, children = _prefix_tree(prompts)
    best: dict[int, list[Family]] = {}
    for index in reversed(range(len(nodes))):
        # A node's prompts share nothing, or share its prefix, or are divided as its children's are.
        choices = [[Family(0, nodes[index].rows)], [nodes[index]]]
        divided = []
        for child in children[index]:
            divided += best.pop(child)
        if divided:
            choices.append(divided)
        best[index] = max(choices, key=_saving)
    return best[0]


def _saving(families: list[Family]) -> int:
    return sum(family.saving for family in families)


def _prefix_tree(prompts: Sequence[list[int]]) -> tuple[list[Family], list[range]]:
    """The nodes, parents first, and the indexes of each one's children. Recursion could run too deep."""
    nodes = [_family(prompts, list(range(len(prompts))))]
    children = []
    for node in nodes:  # The list grows as it is read.
        branches = defaultdict(list)
        for row in node.rows:
            branches[prompts[row][node.shared]].append(row)
        first = len(nodes)
        if len(branches) > 1:
            nodes += [_family(prompts, rows) for rows in branches.values()]
        children.append(range(first, len(nodes)))
    return nodes, children


def _family(prompts: Sequence[list[int]], rows: list[int]) -> Family:
    members = [prompts[row] for row in rows]
    # What the first and the last in sorted order share, all share.
    first = min(members)
    last = max(members)
    most = min(len(member) for member in members) - 1
    shared = 0
    while shared < most and first[shared] == last[shared]:
        shared += 1
    return Family(shared, rows)
