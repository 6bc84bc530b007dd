"""Guessing a reply's next tokens, so that one pass through the model can confirm several.

A guess comes from the last model's reply to the same prompt, from the prompt, or from other replies. The model
keeps only those tokens that it would have chosen itself, so a guess changes the time and never the reply.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

_ENDINGS = (8, 4, 2)
"""A token is guessed from what followed the same last so many tokens before."""
_MOST_ENDINGS = 1 << 18

Agreement = tuple[bool, ...]
"""Which of the sources make a guess. How often such a guess was right is learnt as the model writes."""


class _Guess(NamedTuple):
    token: int
    agreement: Agreement


class Drafts:
    """What the replies of one engine have taught."""

    def __init__(self) -> None:
        self.followers: dict[int, int] = {}
        """By the hash of a whole text, or of its ending."""
        self.tried = Counter[Agreement]()
        self.right = Counter[Agreement]()

    def change_model(self) -> None:
        """The next model may be much like the last, or not at all."""
        self.tried.clear()
        self.right.clear()

    def begin(self, prompt: Sequence[int]) -> "Draft":
        if len(self.followers) > _MOST_ENDINGS:
            self.followers.clear()
        return Draft(self, prompt)


class Draft:
    """The guesses for one reply."""

    def __init__(self, drafts: Drafts, prompt: Sequence[int]) -> None:
        self._drafts = drafts
        self._whole = hash(tuple(prompt))
        self._last = tuple(prompt[-_ENDINGS[0] :])
        self._own_followers: dict[int, int] = {}
        for size in _ENDINGS:
            for end in range(size, len(prompt)):
                self._own_followers[hash(tuple(prompt[end - size : end]))] = prompt[end]

    def add(self, token: int) -> None:
        """The model wrote this token."""
        drafts = self._drafts
        guess = self._guess(self._whole, self._last)
        if guess:
            drafts.tried[guess.agreement] += 1
            drafts.right[guess.agreement] += guess.token == token
        drafts.followers[self._whole] = token
        for size in _ENDINGS:
            ending = hash(self._last[-size:])
            self._own_followers[ending] = token
            drafts.followers[ending] = token
        self._whole, self._last = _followed_by(self._whole, self._last, token)

    def next_tokens(self, overhead: float, most: int) -> list[int]:
        """As many as give the most confirmed tokens for the work. A pass costs `overhead` tokens besides its own."""
        whole, last = self._whole, self._last
        tokens: list[int] = []
        all_right = expected = 1.0
        while len(tokens) < most:
            guess = self._guess(whole, last)
            if not guess:
                break
            all_right *= (self._drafts.right[guess.agreement] + 1) / (self._drafts.tried[guess.agreement] + 3)
            if all_right * (overhead + 1 + len(tokens)) <= expected:
                break
            expected += all_right
            tokens.append(guess.token)
            whole, last = _followed_by(whole, last, guess.token)
        return tokens

    def _guess(self, whole: int, last: tuple[int, ...]) -> _Guess | None:
        """The longest match has its way."""
        found = [self._drafts.followers.get(whole)]
        for size in _ENDINGS:
            ending = hash(last[-size:])
            found += [self._own_followers.get(ending), self._drafts.followers.get(ending)]
        for token in found:
            if token is not None:
                return _Guess(token, tuple(other == token for other in found))
        return None


def _followed_by(whole: int, last: tuple[int, ...], token: int) -> tuple[int, tuple[int, ...]]:
    return hash((whole, token)), (*last, token)[-_ENDINGS[0] :]
