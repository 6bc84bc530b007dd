"""What an arm or a screen may be called, and the order in which names are shown."""

import re
from collections.abc import Collection, Iterable
from urllib.parse import urlsplit

from retcal_assets.errors import RetcalError
from retcal_assets.messages import printable

MAX_NAME_LENGTH = 120

# Names become Dagster partition keys, which silently lose `|`, `,` and brackets.
_PUNCTUATION = r" .+@=:()\-"
_NAME = re.compile(rf"\w[\w{_PUNCTUATION}]*")
_REPEAT = r"(seed|screen|quiz|run|rep|repeat|trial|fold|round|draw|try|attempt)"


def check_name(name: str, kind: str, where: str = "") -> str:
    """Return `name` if an arm or screen (`kind`) may have it. `where` is the file and line, if any."""
    if _NAME.fullmatch(name) and len(name) <= MAX_NAME_LENGTH and ".." not in name and name == name.strip():
        return name
    place = f"{where}: " if where else ""
    article = "an" if kind == "arm" else "a"
    raise RetcalError(
        f"{place}{name[:150]!r} cannot name {article} {kind}. "
        f"Start with a letter or digit, go on with those, inner spaces or _ . + @ = : ( ) -, avoid '..', "
        f"and stay within {MAX_NAME_LENGTH} characters."
    )


def name_from(text: str) -> str:
    """Make a valid name out of text that was not chosen as one, such as a folder's or a model's."""
    cleaned = re.sub(rf"[^\w{_PUNCTUATION}]+|\.{{2,}}", "-", text)
    return re.sub(r"^\W+", "", cleaned)[:MAX_NAME_LENGTH].strip() or "unnamed"


def host_in_name(url: str) -> str:
    """What follows the @ in the name of a model that is served there."""
    return name_from(f"model@{urlsplit(url).netloc}").removeprefix("model@")


def name_order(name: str) -> tuple[list[str | int], str]:
    """Sort key that compares runs of digits by value, so that screen 9 precedes screen 10."""
    parts = re.split(r"([0-9]+)", name)
    # Splitting at a group leaves the runs of digits at the odd indexes.
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def repeats_among(names: Collection[str]) -> set[str]:
    """Those, in snake case, that number the repeats of one quiz: s1, seed_7, quiz_b, or math_1 and math_2."""
    plain = {name for name in names if re.fullmatch(rf"{_REPEAT}?_?[a-z]?_?[0-9]*", name)}
    if plain:
        return plain
    stems = {re.sub(r"[0-9]+$", "", name) for name in names}
    # aime24 and aime25 are two benchmarks.
    numbered = any(re.search(rf"(?<![0-9])0?1$|{_REPEAT}_?[0-9]+$", name) for name in names)
    return set(names) if len(stems) == 1 and numbered else set()


def listing(names: Iterable[str], most: int = 8) -> str:
    """Join names for a message, cutting a long list short."""
    items = [printable(name) for name in names]
    if not items:
        return "none"
    shown = ", ".join(items[:most])
    if len(items) > most:
        return f"{shown} and {len(items) - most} more"
    return shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
