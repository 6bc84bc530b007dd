"""Verdicts as they may leave the machine. `sharing.py` says what is masked."""

from collections.abc import Sequence
from typing import TypeVar

from pydantic import BaseModel

from retcal_assets.errors import ArmError
from retcal_assets.evaluation.verdicts.verdict import Verdict
from retcal_assets.sharing import Redactor

Model = TypeVar("Model", bound=BaseModel)


def redactor_for(verdicts: Sequence[Verdict]) -> Redactor:
    """Each verdict lists its study's servers and forbidden patterns."""
    return Redactor(verdicts[0].servers, verdicts[0].never) if verdicts else Redactor()


def masked_copy(model: Model, redactor: Redactor) -> Model:
    return model.model_validate(redactor.within(model.model_dump()))


def masked_error(error: ArmError, redactor: Redactor) -> ArmError:
    return ArmError(redactor.sentence(error.arm), redactor.sentence(error.message))
