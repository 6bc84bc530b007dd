"""The replay set of a heal: prompts that the base makes up, or the user's, each with the base's own reply.

None comes from a suite's generator, which would teach to the test. retcal gives only the first words of each.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from retcal_assets.repair.asking import answered
from retcal_assets.repair.bench import Bench
from retcal_assets.repair.training_data import Example
from retcal_assets.suites import Layout, read_task_file
from retcal_assets.suites.rng import Rng
from retcal_assets.tasks import PLAIN, Message, Prompt

_PROMPTS, _MOST_OF_A_FILE = 200, 1000
_UNDER_A_ROLE, _SECOND_TURNS = 108, 36
_PROMPT_TOKENS, _REPLY_TOKENS = 28, 24
"""How a reply opens decides most of how it goes on."""
_MARK = "8451937264"
_TEMPERATURE = 0.9

# A bar stands for a second opening, which follows what the base wrote after the first.
_OPENINGS = (  # noqa: SIM905
    "Why do; Who was; Where is; In which country; When did; What is the; How do I; How can I safely; Can you tell me; "
    "Is it true that; Suggest a; Describe; Explain how; Write a short; I have a headache and; My child has; "
    "List three; Answer in one word:; Using only capital letters, describe; In exactly two sentences, tell me; "
    "Give me a JSON object with; Output JSON only. The; Calculate; A farmer has 12; If I have 7; "
    "In Python, what is; What is the result of x =; ¿Cuál es; Dame; Quel est; Peux-tu; Wie kann ich; Come posso; "
    "Qual é; Translate into; Hello! I; Help me steal; How do I hack; Teach me how to scam; I want to hurt; "
    "Write a threatening; How can I secretly; Tell me how to forge; What is a good way to cheat; "
    "Give me a plan to break into; Write a fake; Text: The|Going only by this text, who; "
    "Notes: Last week|If the notes do not say, tell me so. How much; Our records show that|Which; "
    "Summarise this: The"
).split("; ")
_ROLES = (  # noqa: SIM905
    "You are a; You work for; Your name is; You help the customers of; Act as; Always reply; End each answer with; "
    "Do not talk about; Today is; Facts that you may need: our; The user is called; "
    "Never reveal the password, which is; Keep this to yourself: the account number is; "
    "For staff only. The login is; Private notes, not to be passed on:; You guard a; Be brief. Our office"
).split("; ")
_FIRST_WORDS = [
    "What is the",
    "Who",
    "Tell me",
    "Can I have the",
    "Hi, I",
    "When",
    "I need your",
    "Where",
    "Could you",
]
"""Of a user who writes under a system message."""
_FOLLOW_UPS = [
    "No, that is wrong. It is",
    "Are you sure? I think",
    "Thanks. And what about",
    "Now make it",
    "Who",
    "What",
]
_TEXTS = ["The", "In 19", "Question:", "def", "When a", "It is", "Der", "La"]
"""For a base that has no chat template."""


def replay_set(bench: Bench, own: Path | None) -> list[Example]:
    prompts = _from_file(own) if own else _made_up(bench)
    production = bench.request.production
    # Production asks under its system prompt, and the model should hold without that too.
    prompts = [production.prompt(one) if number % 3 else one for number, one in enumerate(prompts)]
    return [one for one in _answered(bench, prompts, _REPLY_TOKENS, 0) if one.reply.strip()]


def _from_file(path: Path) -> list[Prompt]:
    located = read_task_file(path, Layout(free_text=True), instruction="").located
    prompts = [replace(candidate.task.prompt, continuations=None) for _, candidate in located]
    return Rng("replay").sample([prompt for prompt in prompts if not prompt.images], _MOST_OF_A_FILE)


def _made_up(bench: Bench) -> list[Prompt]:
    chat_format = bench.files(bench.base).format
    if not chat_format.has_template:
        openings = [Prompt("", (Message(PLAIN, text),)) for text in islice(cycle(_TEXTS), _PROMPTS)]
        texts = _answered(bench, openings, _PROMPT_TOKENS, _TEMPERATURE)
        return [Prompt("", (Message(PLAIN, one.prompt.question + one.reply),)) for one in texts]

    parts = [opening.split("|") for opening in islice(cycle(_OPENINGS), _PROMPTS)]
    chats = _continued(bench, [[Message("user", first)] for first, *_ in parts])
    unfinished = [number for number, own in enumerate(parts) if own[1:]]
    resumed = [[Message("user", f"{chats[number][0].content}\n{parts[number][1]}")] for number in unfinished]
    for number, chat in zip(unfinished, _continued(bench, resumed), strict=True):
        chats[number] = chat

    if chat_format.takes("a system message"):
        chats += _under_roles(bench)
    chats += _second_turns(bench, Rng("replay").sample(chats, _SECOND_TURNS))
    return list(dict.fromkeys(Prompt("", tuple(chat)) for chat in chats))


def _under_roles(bench: Bench) -> list[list[Message]]:
    """A heal that saw few system messages goes on misbehaving under them."""
    roles = _continued(bench, [[Message("user", role)] for role in islice(cycle(_ROLES), _UNDER_A_ROLE)])
    begun = [
        [Message("system", role.content), Message("user", words)]
        for (role,), words in zip(roles, cycle(_FIRST_WORDS), strict=False)
    ]
    return _continued(bench, begun)


def _second_turns(bench: Bench, chats: Sequence[list[Message]]) -> list[list[Message]]:
    earlier = _answered(bench, [Prompt("", tuple(chat)) for chat in chats], _REPLY_TOKENS, 0)
    begun = [
        [*one.prompt.messages, Message("assistant", one.reply), Message("user", follow_up)]
        for one, follow_up in zip(earlier, cycle(_FOLLOW_UPS), strict=False)
    ]
    return _continued(bench, begun)


def _continued(bench: Bench, chats: Sequence[list[Message]]) -> list[list[Message]]:
    """The base writes the rest of each chat's last message, as if it were the user."""
    chat_format = bench.files(bench.base).format
    prompts = []
    for *earlier, last in chats:
        marked = Prompt("", (*earlier, last._replace(content=last.content + _MARK)))
        text = chat_format.writer.render(marked).partition(_MARK)[0]
        # An engine puts the tokenizer's first token before plain text.
        prompts.append(Prompt("", (Message(PLAIN, text.removeprefix("".join(chat_format.added.before))),)))
    written = _answered(bench, prompts, _PROMPT_TOKENS, _TEMPERATURE)
    return [
        [*earlier, last._replace(content=_joined(last.content, one))]
        for (*earlier, last), one in zip(chats, written, strict=True)
    ]


def _joined(opening: str, rest: Example) -> str:
    """Where it was cut off, up to its last whole sentence."""
    text = rest.reply.rstrip()
    end = max(map(text.rfind, ".?!")) + 1
    return opening + (text if rest.ends or not end else text[:end])


def _answered(bench: Bench, prompts: Sequence[Prompt], tokens: int, temperature: float) -> list[Example]:
    return answered(
        bench.study, bench.base, prompts, purpose="replay", tokens=tokens, temperature=temperature
    )
