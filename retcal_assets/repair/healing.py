"""A heal: a short LoRA run that holds the model to the tuned one on the user's data, and to the base elsewhere."""

import json
import logging
import pickle
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from retcal_assets.engines import default_devices
from retcal_assets.engines.healing.job import RESULT, Job, Lesson
from retcal_assets.engines.locks import claim_device
from retcal_assets.engines.process import environment_for
from retcal_assets.errors import RetcalError
from retcal_assets.hashing import digest
from retcal_assets.models.layout import ADAPTER_WEIGHTS
from retcal_assets.repair import stepping, training_data
from retcal_assets.repair.bench import Bench, Copy
from retcal_assets.repair.copies import put
from retcal_assets.repair.replacing import replace_tensors
from retcal_assets.repair.replay import replay_set
from retcal_assets.repair.training_data import Example

log = logging.getLogger(__name__)

_MOST_ROWS = 600
_FEWEST_STEPS, _MOST_STEPS = 50, 200


class Healer:
    def __init__(self, bench: Bench, tuned: Copy, own_replay: Path | None) -> None:
        self._bench = bench
        self._tuned = tuned
        self._own_replay = own_replay

    @cached_property
    def replay(self) -> list[Example]:
        log.info("Gathering the base's own replies, to replay them.")
        return replay_set(self._bench, self._own_replay)

    @cached_property
    def _taught(self) -> list[Example]:
        bench = self._bench
        rows = training_data.sample(bench.study.trained_on, _MOST_ROWS, bench.request.production)
        # More training must not teach it what it has so far not learnt to recite.
        return [row for row in rows if not training_data.has_private_details(row)] or rows

    def replay_file(self) -> bytes:
        """As chat JSON Lines. Many replies are only openings, and are marked so."""
        rows = [one.as_chat() | {"complete": one.ends} for one in self.replay]
        return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()

    def heal(self, start: Copy, hold: float, narrows: bool) -> Copy:
        """`hold` is how much the base's replies weigh against the user's data. One narrowing is enough."""
        bench = self._bench
        digests = [
            bench.study.catalog().pinned[arm].tree_sha256 for arm in (bench.base, self._tuned.arm, start.arm)
        ]
        steps = min(_MOST_STEPS, _FEWEST_STEPS + len(self._taught) // 8)
        taught = self._lesson(self._tuned.arm, self._taught, 1)
        held = self._lesson(bench.base, self.replay, hold)
        folder = (
            bench.folder / "heals" / digest([digests, hold, steps, taught.kept.name, held.kept.name])[:12]
        )
        student = bench.files(start.arm)
        layers = stepping.healed_layers(student, bench.files(bench.base))
        job = Job(student.spec, taught, held, steps, layers, narrows, folder)
        if not (folder / RESULT).exists():
            self._train(job)

        sentence = (
            f"Trained it for {steps} steps to reply as the tuned model does on {len(self._taught):,} rows of your "
            f"data, and as the base does on {len(self.replay):,} other prompts."
        )
        label = "healed" if narrows else "healed again"
        return bench.derive(start, label, partial(_apply, folder / RESULT, sentence))

    def _lesson(self, teacher: str, examples: Sequence[Example], weight: float) -> Lesson:
        study = self._bench.study
        rows = [[one.prompt.hashed_messages(), one.reply, one.ends] for one in examples]
        key = digest([study.catalog().pinned[teacher].tree_sha256, rows])[:16]
        kept = self._bench.folder.parent / "teachers" / f"{key}.safetensors"
        return Lesson(
            self._bench.files(teacher).spec,
            [(one.prompt, one.reply, one.ends) for one in examples],
            weight,
            kept,
        )

    def _train(self, job: Job) -> None:
        """In a process of its own, which has the device to itself and gives all of its memory back."""
        study = self._bench.study
        study.engines.release()
        job.folder.mkdir(parents=True, exist_ok=True)
        errors = job.folder / "training.log"
        with (
            claim_device(study.devices or default_devices(), log.info) as device,
            errors.open("wb") as stderr,
            subprocess.Popen(
                [sys.executable, "-P", "-m", "retcal_assets.engines.healing"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                env=environment_for(job.student, device),
                pass_fds=device.descriptors,
            ) as process,
        ):
            assert process.stdin and process.stdout
            try:
                process.stdin.write(pickle.dumps(replace(job, device=device.name)))
                process.stdin.close()
                for line in process.stdout:
                    if line.strip():
                        log.info("%s", line.decode(errors="replace").strip())
            except BaseException:
                process.kill()
                raise
        if process.returncode:
            last = errors.read_text(errors="replace").strip().rpartition("\n")[2]
            raise RetcalError(f"The heal's training failed: {last or 'it was killed'}. Its log is {errors}.")


def _apply(healed: Path, sentence: str, copy: Path) -> list[str]:
    if (copy / ADAPTER_WEIGHTS).exists():
        put(copy / ADAPTER_WEIGHTS, healed.read_bytes())
    else:
        replace_tensors(healed, copy)
    return [sentence]
