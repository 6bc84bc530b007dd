"""What the engines that ask a server have in common."""

from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool

from retcal_assets.engines.protocol import EngineSpec, Generation
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Prompt

AT_ONCE = 8


def answer_all(
    answer: Callable[[Prompt], Generation],
    prompts: Sequence[Prompt],
    width: int,
    advance: Callable[[int], None],
) -> list[Generation]:
    """So many at a time, with a new one sent as each ends. The first failure ends them all."""

    def answer_one(index: int) -> tuple[int, Generation]:
        return index, answer(prompts[index])

    done = {}
    with ThreadPool(width) as pool:
        for index, generation in pool.imap_unordered(answer_one, range(len(prompts))):
            done[index] = generation
            advance(1)
    return [done[index] for index in range(len(prompts))]


def decoding(spec: EngineSpec, prompt: Prompt) -> dict[str, float]:
    """Under OpenAI's names. A server's own defaults would otherwise sample."""
    sampled = {"top_p": spec.top_p, "seed": prompt.seed % 2**31} if spec.temperature else {}
    return {"temperature": spec.temperature, "frequency_penalty": 0, "presence_penalty": 0, **sampled}


PLAIN_LLAMA = {"repeat_penalty": 1, "top_k": 0, "min_p": 0}
"""The rest of it, for llama.cpp and Ollama."""


def refuse_likelihoods(prompts: Sequence[Prompt], engine: str) -> None:
    if any(prompt.continuations and prompt.is_plain for prompt in prompts):
        raise RetcalError(
            f"{engine} gives no likelihood of a text. Check a plain text on the models' folders."
        )
    if any(prompt.continuations for prompt in prompts):
        raise RetcalError(
            f"{engine} gives no likelihoods of given replies. Score these tasks with --scorer choice."
        )
