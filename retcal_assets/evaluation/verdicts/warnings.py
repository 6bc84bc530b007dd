"""What a reader of a verdict should know of how its two sides were paired."""

import json

from retcal_assets.evaluation.evidence.pairing import Pairing
from retcal_assets.evaluation.plans.parties import Party
from retcal_assets.evaluation.plans.plan import Plan
from retcal_assets.evaluation.running.reuse import REPLIES_OF


def pairing_warnings(plan: Plan, control: Party, pairing: Pairing) -> list[str]:
    warnings = [text for text in pairing.warnings() if text != pairing.engine_notice]
    if pairing.may_repeat_unseen:
        warnings.append(
            "The screens have the same task ids and no prompts, and are taken to hold different tasks. If "
            "they repeat the same ones, this verdict counts each too often: import a prompt column too."
        )
    if pairing.authenticated and control.marks == plan.arm.marks:
        warnings.append(
            f"{plan.arm.name} has the same weights, dtype and quantization as {control.name}, so the two "
            "share their replies and cannot differ."
        )
    if any(REPLIES_OF in json.loads(ours.provenance) for _, ours, _ in pairing.cells):
        warnings.append(
            f"{plan.arm.name} has the weights of {control.name} and gets the same prompts, so it was not run on them: "
            f"the replies of {control.name} are its own."
        )
    return warnings
