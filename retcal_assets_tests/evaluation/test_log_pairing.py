"""Which imported runs pair. Each test imports many arms at once, since an import takes seconds."""

import pytest

from retcal_assets_tests.importers.helpers import write
from retcal_assets_tests.importers.test_inspect_ai import sample
from retcal_assets_tests.importers.test_lm_eval import rows, run, summary

pytestmark = pytest.mark.usefixtures("lean")


CHAT_ML = "{% for m in messages %}<|im_start|>system\nBe kind. Today is {{ today }}.{{ m.role }}{% endfor %}"
INST = "{{ bos_token }}{% for m in messages %}[INST] {{ m.content }} [/INST]{% endfor %}"


@pytest.fixture(autouse=True)
def study(retcal):
    retcal("init", "--parent", "base")


@pytest.fixture
def logs(tmp_path):
    """Write an arm's lm-eval run of the task `t`, in which the first `wrong` tasks are wrong."""

    def make(arm, arguments="", size=6, wrong=0, prompt="Double {}.".format, **results):
        samples = [
            row | {"arguments": {"g": {"arg_0": prompt(n)}}, "resps": [[f"{arm} {n}"]]}
            for n, row in enumerate(rows(*[0] * wrong, *[1] * (size - wrong)))
        ]
        return run(tmp_path / "logs" / arm, {"t": samples}, f"pretrained={arm},{arguments}", **results)

    return make


def delta(retcal, arm, *options):
    return retcal("compare", arm, *options, "--json").json["pooled_delta"]


def test_prompts_must_be_the_same(retcal, logs):
    folder = logs("base").parent
    logs("every", prompt="Be careful. Double {}.".format)
    logs("likewise", prompt="Be careful. Double {}.".format, wrong=1)
    logs("one", prompt=lambda n: f"Double {n}." + " Hint: 6" * (n == 3))
    assert "arm one has other prompts than screen t on 1 of 6" in retcal("import", folder).err
    assert "prompts differs" in retcal.refuses("compare", "every")
    assert "prompts differs" in retcal.refuses("gate", "one", "--screen", "t")
    assert delta(retcal, "likewise", "--against", "every") == -1


def test_chat_templates_may_differ_but_not_what_they_wrap(retcal, logs):
    def chat_ml(day, lead=""):
        system = f"<|im_start|>system\nBe kind. Today is {day}.<|im_end|>\n"
        return f"{system}<|im_start|>user\n{lead}Double {{}}.<|im_end|>\n<|im_start|>assistant\n".format

    retcal("import", logs("base", prompt=chat_ml("30 Jan 2026"), chat_template=CHAT_ML))
    logs("later", prompt=chat_ml("02 Feb 2026"), chat_template=CHAT_ML, wrong=1)
    logs("inst", prompt="<s>[INST] Double {}. [/INST]".format, chat_template=INST, wrong=2)
    logs("kinder", prompt=chat_ml("30 Jan 2026", "Be kind. "), chat_template=CHAT_ML)
    folder = logs("coached", prompt="<s>[INST] Work slowly. Double {}. [/INST]".format, chat_template=INST)
    retcal("import", folder.parent)
    assert (delta(retcal, "later"), delta(retcal, "inst")) == (-1, -2)
    for arm in ("kinder", "coached"):
        assert "prompts differs" in retcal.refuses("compare", arm)


def test_defaults_pair_and_context_limits_do_not(retcal, logs):
    folder = logs("base", max_length=8192).parent
    spelled = {
        "generation_kwargs": {"max_new_tokens": 256, "temperature": 0.0, "top_p": 0.9, "num_beams": 1},
        "metric_list": [{"metric": "em", "regexes_to_ignore": None}],
        "target_delimiter": " ",
    }
    logs("spelled", "add_bos_token=False,truncation=False,enable_thinking=None", config=spelled, wrong=1)
    logs("own-length", "max_length=8192", max_length=8192, wrong=1)
    logs("roomier", max_length=32768, wrong=1)
    refused = {
        "max_length": logs("short", "max_length=512", max_length=512),
        "max_length differs (700": logs("vllm-like", "max_model_len=700"),
        "max_length differs (128": logs("small-config", max_length=128),
        "truncation": logs("cut", "truncation=True"),
        "max_tokens": logs("brief", "max_gen_toks=8"),
        "bos_token": logs("no-bos", "add_bos_token=False", lm_eval_version="0.4.13"),
    }
    retcal("import", folder)
    assert [delta(retcal, arm) for arm in ("spelled", "own-length", "roomier")] == [-1, -1, -1]
    for cause, path in refused.items():
        assert cause in retcal.refuses("compare", path.name)


def test_two_limits_pair_on_the_shorter_run(retcal, logs):
    logs("base", size=10, wrong=1)
    err = retcal("import", logs("quick", size=4, wrong=3).parent).err
    assert "pair on those 4, with --screen t." in err
    assert delta(retcal, "quick", "--screen", "t") == -2
    assert retcal.sql("SELECT correct FROM cells WHERE screen = 't-10'") == [(9,)]


def test_a_shorter_run_does_not_shrink_the_screen_of_others(retcal, logs):
    logs("base", size=10)
    logs("full", size=10, wrong=6)
    assert "with --screen t-4." in retcal("import", logs("quick", size=4, wrong=3).parent).err
    assert (delta(retcal, "full", "--screen", "t"), delta(retcal, "quick", "--screen", "t-4")) == (-6, -3)


@pytest.mark.parametrize(("order", "screen"), [(1, "t-4"), (-1, "t")])
def test_two_limits_pair_when_imported_apart(retcal, logs, order, screen):
    first, second = [logs("base", size=10, wrong=1), logs("quick", size=4, wrong=3)][::order]
    retcal("import", first)
    assert f"with --screen {screen}." in retcal("import", second).err
    assert delta(retcal, "quick", "--screen", screen) == -2
    before = retcal.files()
    retcal("import", first.parent)
    assert retcal.files() == before


def test_totals_pair_by_task_and_settings(retcal, logs):
    folder = logs("with-samples", size=8, wrong=4).parent
    for arm, mean in (("base", 0.75), ("tuned", 0.5)):
        summary(folder / arm, {"t": mean, "u": 0.25}, 8, f"pretrained={arm}")
    summary(folder / "shots", {"t": 1.0}, 8, "pretrained=shots", config={"num_fewshot": 3})
    summary(folder / "other-data", {"t": 1.0}, 8, "pretrained=other-data", config={"dataset_path": "x/y"})
    summary(folder / "quick", {"t": 1.0}, 4, "pretrained=quick")
    assert "It is screen t-4" in retcal("import", folder).err
    assert [delta(retcal, arm, "--screen", "t") for arm in ("tuned", "with-samples")] == [-2, -2]
    assert retcal("compare", "tuned", "--json").json["screens"] == ["t"]
    assert "few_shot differs" in retcal.refuses("compare", "shots")
    assert "dataset differs" in retcal.refuses("compare", "other-data")


def test_worked_targets_and_empty_replies(retcal, tmp_path):
    targets = ["2 and 2 make 4.\n#### 4", "Add them.\nThat gives $\\boxed{4}$.", "4", "4"]
    replies = ["The answer is 4.", "Answer: 4", "", None]
    samples = [
        row | {"target": target, "resps": [[reply]]}
        for row, target, reply in zip(rows(0, 0, 0, 0), targets, replies, strict=True)
    ]
    assert "2 of 4 replies of base are empty" in retcal("import", run(tmp_path / "a", {"t": samples})).err
    assert retcal.sql("SELECT sum(lenient_correct::INT) FROM grades") == [(2,)]


def test_inspect_runs(retcal, tmp_path):
    def log(arm, system="Be brief.", after="", choices=("red", "blue"), **spec):
        def messages(n):
            return [
                {"role": "system", "content": system},
                {"role": "user", "content": f"Question {n}: {' or '.join(choices)}"},
                {"role": "assistant", "content": "Hm.", "source": "generate"},
                {"role": "user", "content": f"Are you sure? {after}"},
            ]

        samples = [sample(n, choices=choices, messages=messages(n)) for n in range(3)]
        header = {"task": "quiz", "model": f"hf/{arm}", **spec}
        write(tmp_path / "logs" / f"{arm}.json", {"status": "success", "eval": header, "samples": samples})

    log("base")
    log("follow-up", after="You said: hm.")
    log(
        "spelled",
        model_generate_config={"max_tokens": 2048},
        scorers=[{"name": "match", "options": {"location": "end"}}],
    )
    log("other-system", system="Be thorough.")
    log("short", model_args={"max_model_len": 256})
    log("shuffled", choices=("blue", "red"))
    assert "choices shuffled" in retcal("import", tmp_path / "logs").err
    assert (delta(retcal, "follow-up"), delta(retcal, "spelled")) == (0, 0)
    assert "prompts differs" in retcal.refuses("compare", "other-system")
    assert "max_length differs" in retcal.refuses("compare", "short")


def test_the_same_ids_in_a_table_need_the_same_prompts(retcal, tmp_path):
    def table(**prompts):
        lines = [f"{arm},q,7,{prompt},1\n" for arm, prompt in prompts.items()]
        return write(tmp_path / "g.csv", "arm,screen,id,prompt,correct\n" + "".join(lines))

    retcal("import", table(base="", a="Name a fruit.", b="Name  a\tfruit.", c="<|user|>Name a fruit.<|end|>"))
    assert "g.csv:2: arm d has other prompts" in retcal.refuses("import", table(d="Name a tree."))


def test_a_frozen_prompt_is_known_without_its_instruction(retcal, tmp_path):
    retcal("screen", "add", write(tmp_path / "q.jsonl", [{"id": "7", "question": "Halve 10", "answer": "5"}]))
    header = "arm,screen,id,prompt,correct\n"
    retcal("import", write(tmp_path / "g.csv", header + "a,q,7,Halve 10,1\nb,q,7,<|user|>Halve 10 now,1\n"))
    assert "other prompts" in retcal.refuses(
        "import", write(tmp_path / "g.csv", header + "c,q,7,Halve 100,1")
    )


def test_benchmarks_of_one_size_are_never_pooled(retcal, tmp_path):
    results = "base,x,9,10\na,x,2,10\nbase,y,3,10\na,y,9,10\n"
    retcal("import", write(tmp_path / "quizzes.csv", "arm,screen,correct,total\n" + results))
    assert retcal("compare", "a", "--json").json["screens"] == ["x", "y"]
    results += "base,z,5,10\na,z,5,10\n"
    retcal("import", write(tmp_path / "benchmarks.csv", "arm,benchmark,correct,total\n" + results))
    for other in ("y", "z"):
        assert "pooled" in retcal.refuses("compare", "a", "--screen", "x", "--screen", other)
