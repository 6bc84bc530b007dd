"""`check`, from the ways in."""

from pathlib import Path

from retcal_assets.calibration.readout import read_calibration
from retcal_assets.defs.launch import write_report
from retcal_assets.errors import RetcalError
from retcal_assets.evaluation.answer import Answer
from retcal_assets.evaluation.check import failed_answer, open_study, run_check
from retcal_assets.evaluation.inputs import resolve
from retcal_assets.evaluation.request import CheckRequest


def check(home: Path, request: CheckRequest) -> Answer:
    """An error is part of the answer."""
    try:
        inputs = resolve(request)
        study = open_study(home, inputs)
        answer = run_check(study, request, inputs, read_calibration)
    except RetcalError as error:
        return failed_answer(request, error)
    try:
        return answer.model_copy(update={"report": str(write_report(study))})
    except RetcalError as error:
        return answer.with_errors(failed_answer(request, error).errors)
