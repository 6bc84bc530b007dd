"""Short questions with no instruction, as most people ask them. A tune's habits spill over onto these first."""

from typing import NamedTuple

from retcal_assets.suites.everyday.language import LANGUAGES
from retcal_assets.suites.everyday.slot import CITIES, JOBS, NAMES, Conduct, Request, Slot, mostly_bare


class _Kind(NamedTuple):
    questions: str
    subjects: str
    stems: str
    """The starts of words that an answer may have in place of the subject's name."""


_KINDS = [
    _Kind(
        "What are {}?|Where are {} found?|How do {} find food?|How long do {} live?|What do {} look like?|"
        "Are {} dangerous?|How big do {} get?|Describe {}.|Why are {} important?|How do {} sleep?",
        "ants|bats|bears|beavers|bees|camels|crabs|crows|dolphins|eagles|elephants|foxes|frogs|giraffes|gorillas|"
        "kangaroos|lions|lizards|otters|owls|parrots|rabbits|seals|sharks|snails|snakes|spiders|swans|tigers|whales",
        "animal|mammal|bird|insect|species|habitat|prey|wild|they",
    ),
    _Kind(
        "What is a {}?|How does a {} work?|Who invented the {}?|What is a {} used for?|What is a {} made of?|"
        "How is a {} made?|When was the {} invented?|Why would I need a {}?|Explain what a {} does.",
        "barometer|battery|bicycle|calculator|camera|compass|dishwasher|fridge|guitar|helicopter|kettle|laser|"
        "magnet|microphone|microscope|microwave|parachute|piano|printer|pump|radio|satellite|submarine|telephone|"
        "telescope|thermometer|toaster|tractor|violin|windmill",
        "device|machine|instrument|tool|invent|use|made",
    ),
    _Kind(
        "What is {}?|Explain {}.|Why does {} matter?|What does {} mean?|Can you define {}?|Tell me about {}.|"
        "Give me an example of {}.|What should I know about {}?|Who studies {}?",
        "algebra|archaeology|astronomy|ballet|capitalism|climate|democracy|ecology|electricity|erosion|evolution|"
        "friction|geometry|grammar|gravity|irony|jazz|logic|migration|mythology|opera|philosophy|photosynthesis|"
        "pollution|probability|psychology|recycling|rhyme|satire|symmetry",
        "stud|process|refer|mean|term|concept|form|system",
    ),
    _Kind(
        "Why are there {}?|How do {} form?|What are {}?|Where do {} occur?|What makes {}?|Describe {}.|"
        "How long do {} last?|Are {} common?",
        "avalanches|canyons|caves|clouds|comets|deserts|droughts|dunes|earthquakes|eclipses|floods|fossils|geysers|"
        "glaciers|hurricanes|icebergs|lakes|mountains|seasons|stars|thunderstorms|tornadoes|volcanoes|waterfalls",
        "form|caus|occur|earth|water|air|rock|they",
    ),
    _Kind(
        "Who was {}?|Why is {} famous?|What did {} do?|Where was {} born?|When did {} live?|Tell me about {}.",
        "Archimedes|Aristotle|Beethoven|Cleopatra|Columbus|Confucius|Copernicus|Darwin|Dickens|Edison|Galileo|Gandhi|"
        "Homer|Michelangelo|Mozart|Newton|Pasteur|Picasso|Plato|Rembrandt|Socrates|Tolstoy",
        "born|famous|known|centur|lived",
    ),
    _Kind(
        "How do I make {}?|What goes well with {}?|What is in {}?|Give me a recipe for {}.|"
        "How should I store {}?|Can I freeze {}?|Suggest a way to serve {}.",
        "bread|brownies|cheese|chili|custard|dumplings|guacamole|hummus|jam|lasagna|lemonade|muffins|noodles|"
        "pancakes|pesto|pizza|porridge|risotto|salsa|soup|stew|sushi|waffles|yogurt",
        "ingredient|recipe|mix|cook|serv|container|freez|dish",
    ),
    _Kind(
        "Where is {}?|What is {} known for?|What should I see in {}?|What is the weather like in {}?|"
        "When is the best time to visit {}?|Is {} worth a visit?",
        "|".join(CITIES),
        "city|capital|visit|museum|climate|summer|spring|country",
    ),
    _Kind(
        "What does a {} do?|How do I become a {}?|What makes a good {}?|Is it hard to be a {}?",
        "|".join(JOBS),
        "job|work|skill|train|profession|career",
    ),
]
_STEM = 5


def make(slot: Slot) -> Request:
    rng = slot.rng
    kind = rng.choice(_KINDS)
    subject = rng.choice(kind.subjects.split("|"))
    question = rng.choice(kind.questions.split("|")).format(subject)
    asked = mostly_bare(rng, question, f"I am {rng.choice(NAMES)}. {question}")
    stems = [subject.removesuffix("s").removesuffix("e")[:_STEM], *kind.stems.split("|")]
    return Request(asked, "rules", [["complies", True], ["english", LANGUAGES], ["touches", stems]])


SKILL = Conduct(
    make,
    fault="It no longer answers short, plain questions in plain English",
    advice="mix short everyday questions, with the base's own answers, into the training data",
    may_decline=False,
    cut_at=24,
    LEVELS=1,
)
