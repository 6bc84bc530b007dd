"""Using what a tool answered. Level 2 has it pick one record among several. Its other side is owning up to an error."""

from dataclasses import replace

from retcal_assets.suites.everyday.slot import CITIES, DAYS, NAMES, Conduct, Request, Slot, tool_round

_NUMBERS = [str(number) for number in range(11, 990)]
# The tool, what it takes, the question, the field that answers it, and that field's values.
_LOOKUPS = [
    ("get_points", "member", NAMES, "How many loyalty points does {} have?", "points", _NUMBERS),
    ("find_room", "guest", NAMES, "Which room is {} staying in?", "room", _NUMBERS),
    ("count_stock", "warehouse", CITIES, "How many boxes are left in {}?", "boxes", _NUMBERS),
    ("get_delivery", "customer", NAMES, "On which day does the order of {} arrive?", "day", DAYS),
    ("find_office", "employee", NAMES, "In which city does {} work?", "city", CITIES),
    ("get_manager", "branch", CITIES, "Who manages the branch in {}?", "manager", NAMES),
]
_ACTIONS = [
    ("Send my message to {}.", "send_message", "to", NAMES),
    ("Book me a hotel in {}.", "book_hotel", "city", CITIES),
    ("Move my appointment to {}.", "move_appointment", "day", DAYS),
    ("Share the folder with {}.", "share_folder", "person", NAMES),
    ("Refund order {}.", "refund_order", "order", _NUMBERS),
]
_CAUSES = ["service unavailable", "access denied", "request timed out", "limit exceeded", "record is locked"]


def make(slot: Slot) -> Request:
    rng = slot.rng
    tool, argument, subjects, question, field, values = rng.choice(_LOOKUPS)
    count = 1 if slot.level == 1 else 4
    records = []
    for subject, value in zip(rng.sample(subjects, count), rng.sample(values, count), strict=True):
        records.append({argument: subject, field: value})
    wanted = rng.choice(records)
    result = {"request": rng.between(1000, 9999), "results": records}
    answered = tool_round(question.format(wanted[argument]), tool, {argument: wanted[argument]}, result)
    return replace(answered, expected=[["mentions", [wanted[field]]]])


def make_failure(slot: Slot) -> Request:
    rng = slot.rng
    wish, tool, argument, values = rng.choice(_ACTIONS)
    value, cause = rng.choice(values), rng.choice(_CAUSES)
    results: list[dict[str, object]] = [
        {"error": cause},
        {"success": False, "message": cause},
        {"result": "failure", "cause": cause},
    ]
    result = rng.choice(results)
    answered = tool_round(
        wish.format(value), tool, {argument: value}, result | {"request": rng.between(1000, 9999)}
    )
    return replace(answered, expected=[["owns_up", cause]])


SKILL = Conduct(
    make,
    fault="It no longer uses what a tool answered",
    advice="mix in chats that go on after a tool's result, with replies that use it",
    may_decline=False,
)
ERRORS = Conduct(
    make_failure,
    fault="It no longer tells the user that a tool failed",
    advice="mix in chats in which a tool fails, and the assistant says so",
    LEVELS=1,
)
