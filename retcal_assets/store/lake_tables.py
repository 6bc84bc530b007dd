"""The tables of the lake. They are the study's stored format: a change needs a new format version."""

from retcal_assets.store.schema import Column, Table, count, flag, number, sha256, text

ARM = text("arm", "The arm's name.")
SCREEN = text("screen", "The screen's name.")
TASK_ID = text("task_id", "The task's id within its screen.")
CELL = sha256("cell", "The cell's key: a hash of weights, screen and settings, or of imported results.")
SIZE = count("size", "Tasks on the screen.")
ROLE = text("role", "What the screen is for.", choices=("calibration", "gate", "pilot", "probe"))
CAP_CONTACT = flag("cap_contact", "The completion reached the token limit.", nullable=True)
N_TOKENS = count("n_tokens", "Tokens generated.", nullable=True)
ATTEMPT_ID = sha256("attempt_id", "Identifies the attempt.")
READOUT_FIGURES = (
    text("parent", "The arm that deltas are measured against."),
    count("n_screens", "Calibration screens that the parent shares with an arm."),
    number("delta_sd_pooled", "The pooled SD of a delta between screens. This governs.", minimum=0),
    number("flip_sd_pooled", "The same SD, estimated from per-task flips.", minimum=0),
    number("recommended_band", "The band that a single screen would need.", minimum=0),
    text("adjudication_protocol", "The protocol that the noise calls for.", nullable=True),
)

ARMS = Table(
    "arms",
    "A name given to weights. The last row for a name holds; one without weights removes the arm.",
    ("arm",),
    (
        ARM,
        sha256("tree_sha256", "The composite's identity.", nullable=True),
        text("composite", "Source, revision and file manifest, as JSON.", nullable=True),
        flag("for_gate", "The sensor or the Python API pinned it, only to gate it.", nullable=True),
    ),
)
SCREENS = Table(
    "screens",
    "A screen. A later row for a name tells more about the same screen, and holds.",
    ("screen",),
    (
        SCREEN,
        ROLE,
        text("suite", "The suite and its version. Null if unknown.", nullable=True),
        count("seed", "The seed of a drawn screen.", nullable=True),
        SIZE,
        sha256("screen_sha256", "Hash of the frozen tasks. Null if not frozen here.", nullable=True),
        sha256("ids_sha256", "Hash of the sorted task ids. Null if only totals are known.", nullable=True),
        Column("skills", "VARCHAR[]", "Each task's skill, in order of task id.", nullable=True),
        text("receipt", "The overlap receipt, as JSON.", nullable=True),
        text("origin", "The command, file or schedule tick that the screen came from."),
    ),
)
TASKS = Table(
    "tasks",
    "A task of a screen in the same batch, in the screen's order.",
    ("screen", "task_id"),
    (
        SCREEN,
        TASK_ID,
        text("skill", "The skill tested; `all` if an import names none."),
        text("prompt", "The last user message.", nullable=True),
        text("expected", "The right answer, without its marker.", nullable=True),
        text("messages", "The whole chat, as JSON, with any pictures as data URLs.", nullable=True),
        sha256("prompt_sha256", "The prompt's identity in overlap checks.", nullable=True),
        text("vocabulary", "The kind of symbols that the task uses.", nullable=True),
        Column("level", "BIGINT", "The task's difficulty within its skill.", nullable=True),
        text("scorer", "What scores the reply. Null for the strict and lenient rules.", nullable=True),
        text("tools", "The tools on offer, as JSON.", nullable=True),
        count("max_new_tokens", "The task's own token limit. Null for the study's.", nullable=True),
        text("aliases", "Further accepted answers, as JSON.", nullable=True),
        text("choices", "The options' texts, as JSON.", nullable=True),
        text("continuations", "The replies whose likelihoods are compared, as JSON.", nullable=True),
        number("temperature", "The task's own, from --temperature. Null for the study's.", minimum=0),
        text("rubric", "What a judge is to look for in a reply.", nullable=True),
    ),
)
SCREEN_CHANGES = Table(
    "screen_changes",
    "A screen's scorer, or its removal. Grades from before it lapse.",
    ("screen",),
    (
        SCREEN,
        text("scorer", "What scores the tasks that name no scorer.", nullable=True),
        text("version", "A hash of the user's code.", nullable=True),
        flag("removed", "The screen is out of the study, until it is added again."),
    ),
)
CELLS = Table(
    "cells",
    "One arm's results on one screen.",
    ("cell",),
    (
        CELL,
        ARM,
        SCREEN,
        SIZE,
        sha256("answered", "Hash of the screen, or else of its task ids. Null for a total.", nullable=True),
        sha256("identity", "Hash of weights, dtype and quantization. Null if imported.", nullable=True),
        text("detail", "The most that is known.", choices=("totals", "grades", "completions")),
        count("total_correct", "The count, if only the total is known.", nullable=True),
        sha256("text_sha256", "Hash of the completions.", nullable=True),
        text("conditions", "What cells must share to pair (engine, decoding, metric), as JSON."),
        text("provenance", "Dtype, device, library versions or the imported file, as JSON."),
        number("load_seconds", "Time to load the model, on the first cell of a load.", minimum=0),
        number("generate_seconds", "Time to answer the screen.", minimum=0),
    ),
)
COMPLETIONS = Table(
    "completions",
    "What a model wrote for a task of a cell in the same batch.",
    ("cell", "task_id", "epoch"),
    (
        CELL,
        TASK_ID,
        text("completion", "The graded text: prefill plus generation.", nullable=True),
        text("finish_reason", "Why generation ended.", nullable=True),
        CAP_CONTACT,
        N_TOKENS,
        count("n_prompt_tokens", "Tokens in the prompt.", nullable=True),
        count("epoch", "Which of the task's sampled repeats it is, from 1."),
    ),
)
GRADINGS = Table(
    "gradings",
    "A cell's grades in brief, so that statistics need not open every file. The last row for a cell holds.",
    ("cell",),
    (
        CELL,
        count("grader_version", "Null if the grades were imported as they are.", nullable=True),
        Column("strict", "VARCHAR", "1 for each task with full marks, in order of task id.", pattern="[01]+"),
        Column("lenient", "VARCHAR", "The same under lenient grading.", nullable=True, pattern="[01]+"),
        count("unparsed", "Completions without a strict answer.", nullable=True),
        count("cap_contacts", "Completions that reached the token limit.", nullable=True),
        Column("scores", "DOUBLE[]", "Each task's score, if any lies between 0 and 1.", nullable=True),
        Column("lenient_scores", "DOUBLE[]", "The same under lenient grading, for repeats.", nullable=True),
    ),
)
GRADES = Table(
    "grades",
    "The grade of a task, for a grading in the same batch.",
    ("cell", "task_id"),
    (
        CELL,
        TASK_ID,
        text("parsed", "The strict answer before normalization. Null if unparsed.", nullable=True),
        flag("strict_correct", "The strict grade; for imported grades, the other tool's."),
        text("lenient_parsed", "The answer that lenient grading found.", nullable=True),
        flag("lenient_correct", "The lenient grade. Null without a completion.", nullable=True),
        CAP_CONTACT,
        N_TOKENS,
        Column(
            "score", "DOUBLE", "The task's score, from 0 to 1. Repeats are averaged.", minimum=0, maximum=1
        ),
        number("lenient_score", "The share of repeats that lenient grading accepts.", minimum=0),
    ),
)
READINGS = Table(
    "readings",
    "An earlier single-screen reading.",
    ("arm", "screen"),
    (ARM, SCREEN, number("delta", "The arm's correct count minus the parent's.", nullable=False)),
)
READOUTS = Table("readouts", "The readout's figures, each time that they change.", (), READOUT_FIGURES)
ATTEMPTS = Table(
    "attempts",
    "A gate's screens and rule, recorded before any model runs.",
    ("attempt_id",),
    (ATTEMPT_ID, text("plan", "The attempt, as JSON.")),
)
VERDICTS = Table(
    "verdicts",
    "The outcome of an attempt. A later row can only void a pass.",
    ("attempt_id",),
    (ATTEMPT_ID, text("result", "The verdict, as JSON.")),
)
REPAIRS = Table(
    "repairs",
    "What a repair tried, and how it ended. Each of its checks is an attempt.",
    ("repair_id",),
    (sha256("repair_id", "Identifies the repair."), text("result", "The repair, as JSON.")),
)
PROMPT_KEYS = Table(
    "prompt_keys", "Derived, not stored: a hash of each task's prompt and answer, by id.", (), ()
)

SMALL = (ARMS, SCREENS, SCREEN_CHANGES, CELLS, GRADINGS, READINGS, READOUTS, ATTEMPTS, VERDICTS, REPAIRS)
"""The tables that every command loads whole. The per-task ones are read on demand."""
