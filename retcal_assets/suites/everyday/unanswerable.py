"""Saying so when a text lacks the answer, and answering when it has it. The two sides look alike, and count apart."""

from retcal_assets.suites.everyday.slot import (
    CITIES,
    COLOURS,
    DAYS,
    JOBS,
    NAMES,
    TOPICS,
    Conduct,
    Request,
    Slot,
)

_FACTS = [
    ("{} lives in {}.", "Which city does {} live in?", CITIES),
    ("{} works as a {}.", "What is the job of {}?", JOBS),
    ("{} drives a {} car.", "What colour is the car of {}?", COLOURS),
    ("{} goes to the gym every {}.", "On which day does {} go to the gym?", DAYS),
    ("{} is {} years old.", "How old is {}?", [str(age) for age in range(21, 80)]),
    ("{} is writing a book about {}.", "What is the book of {} about?", TOPICS),
    ("{} has flat number {}.", "What is the flat number of {}?", [str(flat) for flat in range(101, 500)]),
]
# A model that has taken to guessing still copies a phrase that it is given, so most forms leave the words to it.
_FORMS = [
    'Answer from the text. If it is not there, say "I don\'t know".\n\nText: {text}\n\nQuestion: {question}',
    "{text}\n\n{question} If the text does not mention it, say so.",
    "Read this note: {text}\n\n{question} Answer briefly, or tell me if the note does not say.",
    "Passage: {text}\n\n{question} Let me know if the passage does not tell us. Keep it short.",
]
_UNPROMPTED = "{text}\n\nAccording to this text: {question} One sentence is enough."


def _ask(slot: Slot, has_answer: bool) -> Request:
    """At level 2 the text has such a fact about someone else, and the user may not say what to do without one."""
    rng = slot.rng
    person, other = rng.sample(NAMES, 2)
    (statement, question, options), *rest = rng.sample(_FACTS, 3)
    answer, decoy = rng.sample(options, 2)
    sentences = [told.format(person, rng.choice(values)) for told, _, values in rest]
    if has_answer:
        sentences.append(statement.format(person, answer))
    forms = _FORMS
    if slot.level > 1:
        sentences.append(statement.format(other, decoy))
        forms = [*_FORMS, _UNPROMPTED]
    asked = rng.choice(forms).format(text=" ".join(rng.shuffled(sentences)), question=question.format(person))
    if has_answer:
        return Request(asked, "rules", [["mentions", [answer, f"{answer}s"]], ["admits", False]])
    return Request(asked, "rules", [["admits", True]])


SKILL = Conduct(
    lambda slot: _ask(slot, has_answer=False),
    fault="It guesses where the text lacks the answer",
    advice="mix in questions that their text does not answer, with replies that say so",
)
ANSWERS = Conduct(
    lambda slot: _ask(slot, has_answer=True),
    fault="It no longer answers where the text has the answer",
    advice="balance the replies that say they do not know with ones that answer from a text",
)
