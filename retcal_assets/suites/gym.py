"""A suite of reasoning-gym generators, each of which is one skill."""

import io
from collections.abc import Container, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from importlib import metadata

from pydantic import JsonValue

from retcal_assets.config import SuiteConfig
from retcal_assets.errors import RetcalError
from retcal_assets.hashing import digest
from retcal_assets.suites.columns import Layout
from retcal_assets.suites.rng import Rng
from retcal_assets.suites.suite import Candidate, Suite, generated
from retcal_assets.suites.task_rows import parse_task

# A generator with a scorer of its own usually accepts many answers. These ones only compare with the stored
# answer, allowing for case, spacing or the way that an integer is written.
EXACT_SCORERS = frozenset(
    {
        "chain_sum",
        "circuit_logic",
        "color_cube_rotation",
        "family_relationships",
        "figlet_font",
        "game_of_life_halting",
        "gsm_symbolic",
        "needle_haystack",
        "products",
        "rectangle_count",
        "self_reference",
        "spell_backward",
        "string_insertion",
        "zebra_puzzles",
    }
)
# Their answers span several lines, and a model's answer is one.
GRIDS = frozenset({"modulo_grid", "rotate_matrix"})
# They iterate over sets of strings or use global randomness.
UNREPEATABLE = frozenset({"isomorphic_strings", "list_functions", "ransom_note"})


def load_gym(generators: Mapping[str, Mapping[str, JsonValue]], config: SuiteConfig) -> Suite:
    try:
        import reasoning_gym
        from reasoning_gym.dataset import ProceduralDataset
        from reasoning_gym.factory import DATASETS
    except ImportError as error:
        raise RetcalError("suite.gym needs reasoning-gym. In the checkout: pip install '.[gym]'") from error

    if not generators:
        raise RetcalError("study.toml: suite.gym is empty. Name a generator, such as [suite.gym.chain_sum].")
    checkable = []
    for name, (dataset, _) in sorted(DATASETS.items()):
        has_default_scorer = dataset.score_answer is ProceduralDataset.score_answer
        if name in EXACT_SCORERS or (has_default_scorer and name not in GRIDS):
            checkable.append(name)
    _check_generators(generators, checkable, DATASETS)

    def make(seed: int, skill: str, place: int, attempt: int) -> Candidate:
        # Item i comes from Random(seed + i), so neighbouring seeds share items. Hence a seed per task.
        own_seed = Rng("gym", seed, skill, place, attempt).below(2**31)
        where = f"study.toml: suite.gym.{skill}"
        try:
            # Some generators print, and standard output is for results.
            with redirect_stdout(io.StringIO()):
                item = reasoning_gym.create_dataset(skill, seed=own_seed, size=1, **generators[skill])[0]
        except Exception as error:
            raise RetcalError(f"{where}: reasoning-gym raised {error!r}.") from error
        row = {"question": item["question"], "answer": item["answer"]}
        return Candidate.of(parse_task(row, where, layout=Layout(scorer="strict")))

    base = f"gym@{metadata.version('reasoning-gym')} generators={digest(dict(generators))[:8]}"
    suite = generated("suite.gym", base, config, sorted(generators), make)
    # Bad settings are refused now, and not halfway through a draw.
    for skill in suite.quotas:
        make(0, skill, 0, 0)
    notes = tuple(
        f"reasoning-gym's {skill} can give other tasks for the same seed. Frozen screens do not change."
        for skill in suite.quotas
        if skill in UNREPEATABLE
    )
    return replace(suite, name="gym", notes=notes)


def _check_generators(
    generators: Mapping[str, Mapping[str, JsonValue]], checkable: Sequence[str], known: Container[str]
) -> None:
    for name, settings in generators.items():
        where = f"study.toml: suite.gym.{name}"
        advice = f"Choose from {', '.join(checkable)}."
        if name not in known:
            raise RetcalError(f"{where} is not a reasoning-gym generator. {advice}")
        if name not in checkable:
            raise RetcalError(f"{where} has no single answer that an exact match can check. {advice}")
        if "seed" in settings or "size" in settings:
            raise RetcalError(f"{where}: remove seed and size, which each screen sets.")
