"""One reply as it is written, pass by pass."""

from collections.abc import Sequence

from retcal_assets.engines.runaway import has_run_away
from retcal_assets.engines.transformers.attention import Token
from retcal_assets.engines.transformers.drafts import Draft, Drafts

_SPARE_TOKENS = 48
"""The room in the cache for a reply's wrong guesses."""
_SHORT_REPLY = 16
"""Up to this many tokens, guessing costs more than it saves."""


class Writing:
    def __init__(self, row: int, prompt: list[int], limit: int, watched: bool, drafts: Drafts | None) -> None:
        self.row = row
        self.prompt = prompt
        self.reply: list[int] = []
        self.finished = False
        self._limit = limit
        self._watched = watched
        self._drafts = drafts if limit > _SHORT_REPLY else None
        self._draft: Draft | None = None
        self._guesses: list[int] = []
        self._spare = min(_SPARE_TOKENS, limit) if self._drafts else 0

    @property
    def room(self) -> int:
        """The tokens that it may yet add to the cache, after its prompt."""
        return self._limit + self._spare

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.reply)

    def begin(self, shared: int) -> list[Token]:
        """The tokens of its prompt that no prefix holds."""
        if self._drafts:
            self._draft = self._drafts.begin(self.prompt)
        return self._tokens(self.prompt[shared:], shared)

    def take(self, choices: Sequence[int], stop_ids: frozenset[int]) -> int:
        """The model's choices after the last token and after each guess. Returns how many guesses were wrong."""
        guesses, self._guesses = self._guesses, []
        for index, choice in enumerate(choices):
            self.reply.append(choice)
            if self._draft:
                self._draft.add(choice)
            looping = self._watched and has_run_away(self.reply)
            self.finished = looping or choice in stop_ids or len(self.reply) == self._limit
            # A choice after a wrong guess continues a text that the model did not write.
            if self.finished or guesses[index : index + 1] != [choice]:
                break
        if self.finished:
            self._draft = None
        wrong = len(guesses) - index
        self._spare -= wrong
        return wrong

    def next_tokens(self, overhead: float) -> list[Token]:
        """The last one that it wrote, and any guesses."""
        if self._draft:
            most = min(self._spare, self._limit - len(self.reply) - 1)
            self._guesses = self._draft.next_tokens(overhead, most)
        return self._tokens([self.reply[-1], *self._guesses], self.length - 1)

    def _tokens(self, ids: Sequence[int], first_position: int) -> list[Token]:
        return [Token(id_, position, self.row) for position, id_ in enumerate(ids, first_position)]
