"""The tables and views of the warehouse. Users query them, so a column may be added but never removed."""

from dataclasses import dataclass

from retcal_assets.store import lake_tables as lake
from retcal_assets.store.lake_tables import ARM, SCREEN
from retcal_assets.store.schema import Column, Table, count, flag, number, sha256, text

VERDICT_CHOICES = ("pass", "fail", "undecided")
CREATED_AT = Column("created_at", "TIMESTAMP", "When it was stored, in UTC.")
AUTHENTICATED = flag("authenticated", "The results come from weights that retcal hashed and ran itself.")
DELTAS = Column("deltas", "BIGINT[]", "The delta on each screen, if all are whole numbers.", nullable=True)
SCREEN_NAMES = Column("screens", "VARCHAR[]", "The screens used, in order.")
POOLED = (
    number("pooled_delta", "The mean delta, in tasks per screen."),
    number("low", "Lower end of its 95% interval."),
    number("high", "Upper end of its 95% interval."),
)

AUTHENTICATED_COMPOSITES = Table(
    "authenticated_composites",
    "One row per pinned arm.",
    ("arm",),
    (
        ARM,
        sha256("tree_sha256", "The tree digest; for an adapter, the hash of base and adapter digests."),
        text("source", "The folder or Hub id."),
        text("revision", "The Hub commit.", nullable=True),
        text("base_source", "An adapter's base.", nullable=True),
        sha256("base_sha256", "The base's tree digest.", nullable=True),
        text("manifest", "Every file's name, size and SHA-256, as JSON."),
        CREATED_AT,
    ),
)
SCREENS = Table(
    "screens",
    "One row per screen, imported ones too.",
    ("screen",),
    (*lake.SCREENS.pick("screen role suite seed size screen_sha256 receipt origin"), CREATED_AT),
)
FROZEN_SCREENS = Table(
    "frozen_screens",
    "One row per task. For an imported screen, what its file did not say is null.",
    ("screen", "task_id"),
    (
        *lake.TASKS.pick("screen task_id skill prompt expected"),
        lake.ROLE,
        *lake.TASKS.pick(
            "messages vocabulary level scorer tools max_new_tokens aliases choices continuations temperature rubric"
        ),
    ),
)
CELLS = Table(
    "cells",
    "One row per arm and screen, under the current settings. Totals are here too.",
    ("arm", "screen"),
    (
        ARM,
        SCREEN,
        lake.ROLE,
        lake.SIZE,
        count("correct", "Tasks right under the governing grade. Null until graded.", nullable=True),
        *lake.GRADINGS.pick("unparsed cap_contacts"),
        AUTHENTICATED,
        *lake.CELLS.pick("conditions provenance load_seconds generate_seconds cell"),
        CREATED_AT,
        number("score", "The sum of the tasks' scores: `correct`, plus any partial credit.", minimum=0),
    ),
)
COMPLETIONS = Table(
    "completions",
    "One row per arm, task and repeat: what the model wrote.",
    ("arm", "screen", "task_id", "epoch"),
    (ARM, SCREEN, *lake.COMPLETIONS.columns[1:]),
)
GRADES = Table(
    "grades",
    "One row per arm and task: whether the answer was right.",
    ("arm", "screen", "task_id"),
    (
        ARM,
        *lake.TASKS.pick("screen task_id skill expected"),
        *lake.GRADES.pick("parsed"),
        flag("correct", "Full marks under the governing grade, which `study.toml` chooses."),
        *lake.GRADES.pick("cap_contact n_tokens strict_correct lenient_parsed lenient_correct"),
        lake.ROLE,
        *lake.GRADES.pick("score"),
    ),
)
POOLED_READOUT = Table(
    "pooled_readout",
    "One row per arm beside the parent, with the study's figures repeated on each.",
    ("arm",),
    (
        ARM,
        SCREEN_NAMES,
        DELTAS,
        *POOLED,
        number("delta_sd", "The SD of this arm's deltas.", minimum=0),
        number("flip_sd", "The same SD, estimated from this arm's flips.", minimum=0),
        *lake.READOUT_FIGURES,
        number("level_sd_pooled", "The pooled SD of correct counts. It governs nothing.", minimum=0),
        count("screens_needed", "Screens that the gate's band needs.", nullable=True),
    ),
)
READOUT_HISTORY = Table(
    "readout_history", "One row each time that the readout changed.", (), (*lake.READOUT_FIGURES, CREATED_AT)
)
HISTORICAL_READINGS = Table(
    "historical_readings",
    "One row per earlier single-screen reading.",
    lake.READINGS.key,
    lake.READINGS.columns,
)
STABILITY_FLAGS = Table(
    "stability_flags",
    "One row per earlier reading: whether noise alone explains it.",
    ("arm", "screen"),
    (
        *lake.READINGS.columns,
        number("low", "The arm's pooled delta less twice its SD."),
        number("high", "The arm's pooled delta plus twice its SD."),
        flag("inside", "The reading lies between them. Null if the arm has no SD.", nullable=True),
    ),
)
GATE_VERDICTS = Table(
    "gate_verdicts",
    "One row per attempt and control. An attempt that has not finished has no verdict.",
    ("attempt_id", "against"),
    (
        ARM,
        text("against", "The control."),
        count("attempt", "1 for the first attempt on these weights, controls, suite and settings."),
        text(
            "verdict", "The attempt's verdict over all its controls.", nullable=True, choices=VERDICT_CHOICES
        ),
        text("control_verdict", "The verdict against this control.", nullable=True, choices=VERDICT_CHOICES),
        text("reason", "Why, in a sentence.", nullable=True),
        text("protocol", "The rule that decided."),
        number("band", "The drop tolerated, in tasks per screen.", nullable=False, minimum=0),
        SCREEN_NAMES,
        DELTAS,
        *POOLED,
        Column("skill_alerts", "VARCHAR[]", "Skills with a significant loss.", nullable=True),
        flag("retrospective", "The screens were stored before the gate was asked for."),
        sha256("tree_sha256", "The arm's digest. Null if imported.", nullable=True),
        AUTHENTICATED,
        lake.ATTEMPT_ID,
        CREATED_AT,
        text("void", "Why a pass does not count. Its verdict is then `undecided`.", nullable=True),
    ),
)

CHECKS = Table(
    "checks",
    "One row per check of a finished attempt, against each control: the total, skills, health and files.",
    ("attempt_id", "position"),
    (
        ARM,
        text("against", "The control."),
        count("attempt", "As in `gate_verdicts`."),
        text("name", "The check: `total`, a benchmark, a skill, a health check, or another."),
        text(
            "kind",
            "`total`, `benchmark`, `skill`, `health`, `packaging`, `weights`, `probe`, or `custom` from a package.",
        ),
        text("benchmark", "The benchmark that it belongs to, if the gate has any.", nullable=True),
        text("verdict", "Its own verdict.", choices=VERDICT_CHOICES),
        flag("advisory", "It only reports, and decides nothing."),
        text("state", "As in a verdict's coverage.", choices=("held", "failed", "undecided", "left_out")),
        text("cause", "A code for why it does not pass.", nullable=True),
        text("reason", "Its figures, in a sentence."),
        number("points", "The change in score or, for health, in the share of replies that misbehave."),
        number("low", "Lower end of its 95% interval."),
        number("high", "Upper end of its 95% interval."),
        lake.ATTEMPT_ID,
        count("position", "Its place among the attempt's checks, from 1."),
    ),
)

TABLES = tuple(value for value in list(globals().values()) if isinstance(value, Table))


@dataclass(frozen=True)
class View:
    name: str
    doc: str
    query: str


VIEWS = (
    View(
        "flipped_tasks",
        "One row per task that exactly one of `arm` and `against` got right, with both completions. "
        "It joins any two arms, also those whose settings keep retcal from pairing them. Columns: `arm`, "
        "`against`, `screen`, `role`, `task_id`, `skill`, `flip` (`lost` or `gained`), `prompt`, `expected`, "
        "`arm_parsed`, `against_parsed`, `arm_completion`, `against_completion`.",
        """
        SELECT a.arm, b.arm AS against, a.screen, a.role, a.task_id, a.skill,
               CASE WHEN a.correct THEN 'gained' ELSE 'lost' END AS flip,
               t.prompt, a.expected, a.parsed AS arm_parsed, b.parsed AS against_parsed,
               x.completion AS arm_completion, y.completion AS against_completion
        FROM grades a
        JOIN grades b ON a.screen = b.screen AND a.task_id = b.task_id AND a.correct <> b.correct
        JOIN frozen_screens t ON t.screen = a.screen AND t.task_id = a.task_id
        LEFT JOIN completions x ON x.arm = a.arm AND x.screen = a.screen AND x.task_id = a.task_id AND x.epoch = 1
        LEFT JOIN completions y ON y.arm = b.arm AND y.screen = b.screen AND y.task_id = b.task_id AND y.epoch = 1
        """,
    ),
    View(
        "flipped_from_parent",
        "The rows of `flipped_tasks` behind the readout: each arm against the parent. An arm that is not in the "
        "readout has those of its gates instead, against their controls.",
        """
        SELECT f.* FROM flipped_tasks f
        SEMI JOIN (
            SELECT arm, parent AS against, unnest(screens) AS screen FROM pooled_readout
            UNION ALL SELECT arm, against, unnest(screens) FROM gate_verdicts
            WHERE arm NOT IN (SELECT arm FROM pooled_readout WHERE len(screens) > 0)
        ) USING (arm, against, screen)
        """,
    ),
)

LAYOUT = [*(table.ddl() for table in TABLES), *(view.query for view in VIEWS)]
