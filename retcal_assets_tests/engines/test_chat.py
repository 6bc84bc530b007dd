import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from retcal_assets.engines.chat import Chat
from retcal_assets.errors import RetcalError
from retcal_assets.tasks import Message, Prompt
from retcal_assets_tests.engines.support import LIMIT, spec_for
from retcal_assets_tests.models import END, TEMPLATE, edit_json, write_tokenizer


def prompt(prefill=None):
    return Prompt("t", (Message("user", "Q"), *([] if prefill is None else [Message("assistant", prefill)])))


def seen(spec, prefill=None):
    return AutoTokenizer.from_pretrained(spec.model).decode(Chat(spec).encode(prompt(prefill)))


@pytest.mark.parametrize("prefill", [None, "", "ANSWER:", "ANSWER: ", "Steps:\n"])
def test_the_model_sees_one_first_token_and_the_exact_prefill(base, prefill):
    assert seen(spec_for(base), prefill) == "<|begin|>user: Q<|end|>assistant: " + (prefill or "")


def test_the_thinking_switch_reaches_the_template(base):
    assert seen(spec_for(base, thinking=True)).endswith("<think>")
    assert not seen(spec_for(base, thinking=False)).endswith("<think>")


def test_a_template_never_sees_todays_date(model):
    (model / "chat_template.jinja").write_text("{{ strftime_now('%d %b %Y') }} {{ messages[0].content }}")
    assert seen(spec_for(model)) == "01 Jan 2025 Q"


PARTS = "{% for part in message.content %}{% if part.type == 'text' %}{{ part.text }}{% endif %}{% endfor %}"
FILTERED = "{% for part in message.content if part.type.startswith('text') %}{{ part.text }}{% endfor %}"
BRIEFED = Prompt("t", (Message("system", "S"), Message("user", "user")))


def with_body(model, body):
    (model / "chat_template.jinja").write_text(TEMPLATE.replace("{{ message.content | trim }}", body))
    return spec_for(model)


@pytest.mark.parametrize("body", [PARTS, FILTERED])
@pytest.mark.parametrize("prefill", [None, "ANSWER: "])
def test_a_template_that_reads_only_parts_is_given_parts(base, model, body, prefill):
    assert seen(with_body(model, body), prefill) == seen(spec_for(base), prefill)


@pytest.mark.parametrize(
    ("body", "role"),
    [
        ("{{ message.content if message.role != 'system' }}", "system"),
        ("{{ message.content if message.role != 'user' }}", "user"),
        ("{{ message.content[:2] if message.role == 'user' else message.content }}", "user"),
    ],
)
def test_a_template_that_loses_a_message_is_refused(model, body, role):
    with pytest.raises(RetcalError, match=f"task t: it leaves out the {role} message"):
        Chat(with_body(model, body)).encode(BRIEFED)


@pytest.mark.parametrize("change", ["upper", "tojson", "replace('user', 'you')"])
def test_a_template_may_reword_a_message(model, change):
    assert Chat(with_body(model, "{{ message.content | " + change + " }}")).encode(BRIEFED)


def stored(spec, *messages):
    asked = Prompt("t", tuple(Message(*message) for message in messages))
    ids = AutoTokenizer.from_pretrained(spec.model).encode("ANSWER: 7", add_special_tokens=False)
    return asked.prefill + Chat(spec).generation(asked, [*ids, END]).text


def test_a_completion_shows_that_the_template_left_it_thinking(base):
    assert stored(spec_for(base, thinking=True), ("user", "Q")) == "<think>ANSWER: 7"
    assert stored(spec_for(base, thinking=True), ("user", "Q </think>")) == "<think>ANSWER: 7"
    assert stored(spec_for(base, thinking=True), ("user", "Q"), ("assistant", "So ")) == "So ANSWER: 7"


def test_only_the_templates_own_text_opens_thinking(model):
    (model / "chat_template.jinja").write_text("Use <think>. {{ messages[0].content }} Reply:")
    assert stored(spec_for(model), ("user", "What is <think>")) == "ANSWER: 7"


@pytest.mark.parametrize(
    ("prefill", "marker"), [("Hm. ", "<think>"), ("<think>Hm. ", ""), ("Hm.</think>", "")]
)
def test_a_prefill_inside_the_templates_thinking(model, prefill, marker):
    spec = with_body(model, "{{ '<think>' if message.role == 'assistant' }}{{ message.content }}")
    assert stored(spec, ("user", "Q"), ("assistant", prefill)) == f"{prefill}{marker}ANSWER: 7"


@pytest.mark.parametrize("markers", [("<|channel|>", "<|message|>"), ("<|channel>", "<channel|>")])
def test_channel_markers_that_are_special_tokens_survive(model, markers):
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.add_special_tokens({"extra_special_tokens": list(markers)})
    tokenizer.save_pretrained(model)
    ids = tokenizer.encode("a".join(markers), add_special_tokens=False)
    assert len(ids) == 3
    assert Chat(spec_for(model)).generation(prompt(), [*ids, END]).text == "a".join(markers)


def test_thinking_tags_survive_and_the_stop_token_does_not(base):
    ids = AutoTokenizer.from_pretrained(base).encode("<think>é</think> .", add_special_tokens=False)
    generation = Chat(spec_for(base)).generation(prompt(), [*ids, END])
    assert (generation.text, generation.n_tokens) == ("<think>é</think> .", len(ids) + 1)


def test_only_a_stop_token_or_the_limit_ends_an_answer(base):
    chat = Chat(spec_for(base))
    assert chat.generation(prompt(), [50] * LIMIT).finish_reason == "length"
    assert chat.generation(prompt(), [50] * (LIMIT - 1) + [END]).finish_reason == "stop"
    with pytest.raises(RetcalError, match="short after 1 tokens"):
        chat.generation(prompt(), [50])


def test_a_leading_space_is_kept_after_a_prefill_only(model):
    backend = Tokenizer(models.WordLevel({"?": 0, "▁A": 1, "<|end|>": END, "▁b": 3}, unk_token="?"))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained(model)
    chat = Chat(spec_for(model))
    assert [chat.generation(prompt(prefill), [3, END]).text for prefill in ("A", None)] == [" b", "b"]


def test_stop_tokens_come_from_the_tokenizer_and_both_configs(model):
    edit_json(model / "generation_config.json", eos_token_id=[7, 8])
    edit_json(model / "config.json", eos_token_id=9)
    assert Chat(spec_for(model)).stop_ids == {END, 7, 8, 9}


def test_an_adapters_own_template_and_tokenizer_come_first(base, adapter):
    spec = spec_for(base, adapter)
    assert seen(spec).startswith("<|begin|>user")
    write_tokenizer(adapter, template=None)
    edit_json(adapter / "tokenizer_config.json", eos_token="</think>")
    assert seen(spec) == "<|begin|>user: Q</think>assistant: "
    (adapter / "chat_template.jinja").write_text("own {{ messages[0].content }}")
    assert seen(spec) == "own Q"


def test_a_missing_or_refusing_template_is_named(model):
    (model / "chat_template.jinja").write_text("{{ raise_exception('no such role') }}")
    with pytest.raises(RetcalError, match="task t: no such role"):
        seen(spec_for(model))
    (model / "chat_template.jinja").unlink()
    chat = Chat(spec_for(model))
    asked = Prompt("t", (Message("system", "Be brief."), Message("user", "Why?")))
    assert chat.text(asked) == "<|begin|>Be brief.\n\nQuestion: Why?\nAnswer:"
    assert chat.text(Prompt("t", (Message("text", "Once"),))) == "<|begin|>Once"
    assert chat.encode(Prompt("t", (Message("text", "\n"),)))[-1] in chat.stop_ids


def test_a_tokenizer_with_more_tokens_than_the_model_is_refused(base):
    with pytest.raises(RetcalError, match="tokenizer does not fit"):
        Chat(spec_for(base)).check([prompt()], context=None, vocabulary=20)
