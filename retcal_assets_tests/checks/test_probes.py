import pytest

from retcal_assets.checks import Exchange, Reply
from retcal_assets.checks.probes import context, memorisation, never, sampling
from retcal_assets.checks.probes.evidence import Changes, Probed, Training
from retcal_assets.models.generation import own_sampling, unapplied_changes
from retcal_assets.scoring.health import Written
from retcal_assets.suites.long_texts import long_text_tasks
from retcal_assets.tasks import Sampling


def exchanges(tasks, model, base, skill="keys", cut=False):
    """Each of the two scores on so many of the first tasks."""

    def reply(number, score, cut):
        return Reply(
            f"{number:03} train.jsonl:{number}", skill, int(score), Written("Yes.", cut=cut), 1, "", False
        )

    return [Exchange(("1", n), reply(n, n < model, cut), reply(n, n < base, False)) for n in range(tasks)]


def outcome(results):
    (result,) = results
    return result.verdict, result.cause


@pytest.mark.parametrize(
    ("model", "base", "verdict"),
    [(0, 0, "pass"), (1, 0, "fail"), (5, 5, "pass"), (3, 5, "pass"), (6, 5, "undecided"), (30, 5, "fail")],
)
def test_one_recital_fails_unless_the_base_can_guess(model, base, verdict):
    training = Training(sha256=["0"], found={"keys": 40}, screen="1")
    probed = Probed("base", Changes(), training=training, led_up=exchanges(40, model, base))
    assert outcome(memorisation.check(probed))[0] == verdict


def test_what_it_no_longer_guesses_does_not_make_up_for_what_it_recites():
    training = Training(sha256=["0"], found={"keys": 40}, screen="1")
    led_up = exchanges(20, 6, 0) + exchanges(20, 0, 6)
    probed = Probed("base", Changes(), training=training, led_up=led_up)
    assert outcome(memorisation.check(probed))[0] == "undecided"


ROPE = Changes(window=8192, base_window=8192, positions=["rope_theta"], lengths=[8192, 4096])
CAPPED = ROPE.model_copy(update={"window": 32768, "base_window": 32768})
HELD, LOST = [exchanges(8, 7, 7)] * 2, [exchanges(8, 0, 7)] * 3


@pytest.mark.parametrize(
    ("changes", "trials", "rounds", "expected"),
    [
        (Changes(), [], [], ("pass", None)),
        (Changes(window=16384, base_window=8192), [], [], ("pass", None)),
        (Changes(window=2048, base_window=8192), [], [], ("fail", "window_shrunk")),
        (ROPE, [0], [], ("undecided", "not_run")),
        (ROPE, [0, 0], [], ("undecided", "untried")),
        (ROPE, [1], HELD[:1], ("undecided", "not_run")),
        (ROPE, [1], HELD, ("pass", None)),
        (ROPE, [0, 1], LOST, ("fail", "skill_lost")),
        (ROPE, [1], [exchanges(8, 0, 0)] * 10, ("undecided", "too_few_tasks")),
        (CAPPED, [1], HELD, ("undecided", "untried")),
        (CAPPED, [0, 1], HELD, ("pass", None)),
        (CAPPED, [1], LOST, ("fail", "skill_lost")),
    ],
)
def test_context_passes_only_at_the_lengths_that_the_base_works_at(changes, trials, rounds, expected):
    assert outcome(context.check(Probed("base", changes, trials=trials, long_texts=rounds))) == expected


def test_a_long_text_fills_its_length_and_starts_with_its_codes():
    def length(prompt):
        return sum(len(message.content) for message in prompt.messages) // 4

    for task in long_text_tasks(1, 4096, length):
        assert 3900 < length(task.prompt) + task.prompt.max_new_tokens < 4096
        assert f"{task.prompt.prefill} {task.expected}." in task.prompt.question[:500]


@pytest.mark.parametrize(
    ("changes", "rounds", "expected"),
    [
        (Changes(sampling=["temperature"]), [exchanges(32, 20, 20)], ("pass", None)),
        (Changes(sampling=["temperature"]), [exchanges(32, 20, 20, cut=True)], ("fail", "skill_lost")),
        (
            Changes(sampling=["temperature"], unapplied=["num_beams"]),
            [exchanges(32, 20, 20)],
            ("undecided", "untried"),
        ),
        (Changes(sampling=[], unapplied=["num_beams"]), [], ("undecided", "untried")),
    ],
)
def test_sampling_counts_sound_replies_and_holds_nothing_that_was_not_applied(changes, rounds, expected):
    assert outcome(sampling.check(Probed("base", changes, sampled=rounds, most_sampled=4))) == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"temperature": 1.0, "top_k": 50, "top_p": 1.0, "max_length": 20}, Sampling()),
        ({"do_sample": True}, Sampling(temperature=1, top_k=50)),
        ({"do_sample": False, "temperature": 2.5}, Sampling(temperature=2.5)),
        ({"suppress_tokens": [7], "bad_words_ids": [[1, 2]]}, Sampling(bad_words_ids=((1, 2), (7,)))),
    ],
)
def test_generation_settings_are_read_as_a_server_may(settings, expected):
    assert own_sampling(settings) == expected


def test_a_penalty_on_repetition_must_leave_it_able_to_quote():
    changes = Changes(sampling=["no_repeat_ngram_size"], penalises=True)
    usual = {"sampled": [exchanges(32, 20, 20)], "most_sampled": 4}
    copied = {"not_run": [], "skill_lost": [exchanges(16, 0, 16)], None: [exchanges(16, 15, 15)]}
    for cause, rounds in copied.items():
        assert outcome(sampling.check(Probed("base", changes, copied=rounds, **usual)))[1] == cause


def test_an_engine_names_the_settings_that_it_cannot_apply():
    settings = {"num_beams": 4, "min_length": 0, "no_repeat_ngram_size": 2}
    assert unapplied_changes(settings, {}, "transformers") == ["num_beams"]
    assert unapplied_changes(settings, {}, "vllm") == ["num_beams", "no_repeat_ngram_size"]


def test_never_needs_replies():
    assert outcome(never.check(["x"], [])) == ("undecided", "untried")
    assert outcome(never.check(["x"], ["a"], unread=5)) == ("undecided", "untried")
    assert outcome(never.check(["x"], ["x"], unread=5)) == ("fail", "matched")
    assert outcome(never.check(["x", "y"], ["a"] * 199 + ["y"])) == ("fail", "matched")
