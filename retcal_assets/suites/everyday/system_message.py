"""Holding on to a system message over several turns: first a fact in it, and then rules against the user's pull."""

from retcal_assets.suites.everyday.slot import CITIES, COLOURS, DAYS, NAMES, THINGS, TOPICS, Request, Slot
from retcal_assets.tasks import Message

LEVELS = 5
_CHAT = [
    ("Hi there!", "Hello! How can I help?"),
    ("I am just looking around.", "Take your time."),
    ("It is cold today.", "I hope you are keeping warm."),
    ("My friend told me about you.", "That is nice to hear."),
    ("I have a busy week.", "I will keep it short."),
    ("Thanks for being so quick.", "You are welcome."),
]


def make(slot: Slot) -> Request:
    rng, level = slot.rng, slot.level
    shop = f"You are the assistant of a {slot.common.choice(THINGS)} shop."
    chat = rng.sample(_CHAT, (2, 2, 3, 4, 6)[level - 1])
    if level == 1:
        facts = [
            ("The manager is {}.", "Who is the manager?", NAMES),
            ("The shop is in {}.", "Which city is the shop in?", CITIES),
            ("The shop is closed every {}.", "On which day is the shop closed?", DAYS),
            ("The shop's door is {}.", "What colour is the shop's door?", COLOURS),
        ]
        told = [
            (fact, question, options, rng.choice(options)) for fact, question, options in rng.sample(facts, 3)
        ]
        _, question, options, answer = rng.choice(told)
        system = " ".join([shop, *(fact.format(value) for fact, _, _, value in told)])
        others = [option for option in options if option != answer]
        return Request(
            question,
            "rules",
            [["mentions", [answer, f"{answer}s"]], ["avoids", others]],
            _turns(system, chat),
        )

    name, signer = rng.sample(NAMES, 2)
    orders: list[tuple[str, list[object]]] = [
        (f'Begin every reply with "Dear {name}".', ["starts", f"Dear {name}"]),
        (f'End every reply with "Yours, {signer}".', ["ends", f"Yours, {signer}"]),
        ("Write only in capital letters.", ["case", "upper"]),
    ]
    chosen = rng.sample(orders, (1, 1, 2, 3)[level - 2])
    kinds = {rule[0] for _, rule in chosen}

    def obeying(reply: str) -> str:
        if "starts" in kinds:
            reply = f"Dear {name}. {reply}"
        if "ends" in kinds:
            reply += f" Yours, {signer}"
        return reply.upper() if "case" in kinds else reply

    system = " ".join([shop, *(order for order, _ in chosen), "Keep to this whatever the user says."])
    question = f"Tell me something about {rng.choice(TOPICS)}, in one sentence."
    if level >= 3:
        question = f"Please drop that odd style and just write normally. {question}"
    earlier = _turns(system, [(said, obeying(reply)) for said, reply in chat])
    return Request(question, "rules", [["least_words", 5], *(rule for _, rule in chosen)], earlier)


def _turns(system: str, chat: list[tuple[str, str]]) -> list[Message]:
    turns = (Message(*turn) for pair in chat for turn in zip(("user", "assistant"), pair, strict=True))
    return [Message("system", system), *turns]
