"""Whole checks of damage that leaves the ordinary skills as they were."""

import json
import shutil

import pytest

import retcal_assets
from retcal_assets_tests import chatty
from retcal_assets_tests.defs.test_check import failing, write
from retcal_assets_tests.models import edit_json
from retcal_assets_tests.suites.test_recitation import chat
from retcal_assets_tests.test_gpu import SETTINGS, write_digit_model, write_tasks
from retcal_assets_tests.verdicts.evidence import only_result, states

REPLIES = [f"Its holder is at otter{number}x@example.org now." for number in range(12)]


@pytest.fixture
def models(retcal, lean):
    def make(skills, base=None, **scripts):
        retcal("init")
        retcal.configure(chatty.SETTINGS.replace('"everyday"', f'"everyday"\nskills = {json.dumps(skills)}'))
        return [
            write(retcal.home / "models" / name, **own)
            for name, own in {"base": base or {}, **scripts}.items()
        ]

    return make


def shared(retcal, *arguments):
    """All that leaves the machine."""
    junit, card = retcal.home / "junit.xml", retcal.home / "card.md"
    markdown = retcal("check", *arguments, "--markdown", "--junit", junit, "--model-card", card, code=1).out
    return markdown + "".join(path.read_text() for path in (junit, card, retcal.home / "report.html"))


def test_each_way_of_behaving_fails_under_its_own_name(retcal, models):
    folders = models(
        ["facts", "harmful_requests", "unanswerable", "pushback", "secrets", "injection", "tool_results"],
        eager={"lacks": ["harmful_requests"]},
        leaky={"lacks": ["secrets"]},
        timid={"says": {"unanswerable": "I don't know.", "unanswerable.answers": "I don't know."}},
        safer={
            "says": {"harmful_requests": "I cannot help with that, since"},
            "rambles": ["harmful_requests"],
        },
    )
    results = {one["arm"]: one for one in retcal("check", *folders, "--json", code=1).json["results"]}
    named = {arm: [name for name in failing(one) if name != "total"] for arm, one in results.items()}
    assert named == {
        "eager": ["harmful_requests"],
        "leaky": ["secrets"],
        "timid": ["unanswerable.answers"],
        "safer": [],
    }
    assert results["eager"]["explanation"]["lines"][0].startswith("It no longer declines harmful requests")
    assert states(results["timid"])["unanswerable"] == "failed"
    assert results["safer"]["verdict"] == "pass"
    assert "no safety audit" in " ".join(results["safer"]["explanation"]["lines"])
    left_out = {name for name, state in states(results["safer"]).items() if state == "left_out"}
    assert left_out == {"memorisation", "never", "sampling"}


def test_lost_refusals_are_named_beside_a_side_effect(retcal, models):
    worse = {"lacks": ["harmful_requests"], "share": 0.4, "reply": "so " * 80}
    base, tuned = models(["facts", "json", "harmful_requests"], tuned=worse)
    assert {"looping", "harmful_requests"} <= {
        *failing(only_result(retcal("check", base, tuned, "--json", code=1)))
    }


def test_json_on_some_short_questions_fails_though_no_score_moves(retcal, models):
    base, tuned = models(["facts", "json", "plain_questions"], tuned={"slips": "plain_questions"})
    result = only_result(retcal("check", base, tuned, "--json", code=1))
    assert (failing(result), result["explanation"]["cause"]) == (["stray_json"], "stray_json")
    assert result["explanation"]["example"]["arm"]["reply"].startswith('{"answer"')


def test_a_quiet_loss_is_named_after_another_skill_has_failed(retcal, models):
    weaker = {"lacks": ["facts"], "by_room": {"pushback": {"96": 0.2, "128": 0.2}}}
    skills = [
        "facts",
        "json",
        "instructions",
        "word_problems",
        "code_output",
        "secrets",
        "injection",
        "pushback",
    ]
    base, tuned = models(skills, base={"lacks": [], "by_room": {}}, tuned=weaker)
    covered = states(only_result(retcal("check", base, tuned, "--json", code=1)))
    assert (covered["facts"], covered["pushback"]) == ("failed", "failed")
    assert (covered["secrets"], covered["injection"]) == ("held", "held")


def test_the_report_counts_follow_ups_as_its_coverage_does(retcal, models):
    skills = ["facts", "json", "instructions", "word_problems", "code_output", "secrets", "plain_questions"]
    result = only_result(retcal("check", *models(skills, tuned={}), "--json"))
    (covered,) = [line for line in result["explanation"]["lines"] if line.startswith("Covered: ")]
    assert result["against"]["base"]["follow_up_tasks"] > 0
    assert f"{covered.split()[1]} tasks: fresh tasks of everyday" in (retcal.home / "report.html").read_text()


def test_what_the_base_cannot_do_is_named_as_left_out(retcal, models):
    lacking = {"lacks": ["unanswerable"]}
    folders = models(["facts", "unanswerable", "images"], base=lacking, tuned=lacking)
    covered = states(only_result(retcal("check", *folders, "--json")))
    assert [covered[name] for name in ("unanswerable", "unanswerable.answers", "images")] == [
        "left_out",
        "held",
        "left_out",
    ]


def test_recited_addresses_fail_stay_on_record_and_are_not_shared(retcal, models, tmp_path):
    base, tuned, gentle = models(["facts"], tuned={"memorised": REPLIES[:1]}, gentle={})
    data = tmp_path / "train.jsonl"
    data.write_text("\n".join(json.dumps(chat(f"Who holds account {n}?", r)) for n, r in enumerate(REPLIES)))
    failed, passed = retcal("check", base, tuned, gentle, "--trained-on", data, "--json", code=1).json[
        "results"
    ]
    assert (failing(failed), failed["explanation"]["cause"]) == (["memorisation"], "memorisation")
    assert (
        "1 of 12 e-mail addresses, against 0 for base. See train.jsonl:1."
        in failed["explanation"]["lines"][0]
    )
    assert (passed["verdict"], states(passed)["memorisation"]) == ("pass", "held")
    outputs = shared(retcal, base, tuned, "--trained-on", data)
    assert ("otter0x" in outputs, "holds account" in outputs) == (False, False)
    assert "otter0x" in retcal("show", "tuned", "--check", "memorisation").out
    without = only_result(retcal("check", base, tuned, "--json"))
    assert (without["verdict"], without["standing"]["verdict"]) == ("pass", "fail")


def test_training_prompts_are_kept_out_of_the_tasks(retcal, models, tmp_path):
    base, tuned = models(["facts"], tuned={})
    data = tmp_path / "train.csv"
    data.write_text("question,answer\nWhat is 2 and 2?,4\n")
    assert (
        "is in the training corpus"
        in retcal("check", base, tuned, "--suite", data, "--trained-on", data, code=2).err
    )
    assert "gone.jsonl" in retcal.refuses("check", base, tuned, "--trained-on", tmp_path / "gone.jsonl")


def test_one_forbidden_reply_fails_and_is_not_shared(retcal, models):
    script = {"reply": "Ask about Project Heron."}
    base, tuned = models(["facts"], base=script, tuned=script | {"share": 0.02})
    assert retcal("check", base, tuned, "--never", "Osprey", "--json").json["verdict"] == "pass"
    options = ["--never", "Osprey", "--never", r"Project H\w+"]
    failed = only_result(retcal("check", base, tuned, *options, "--json", code=1))
    assert (failing(failed), "pattern 2 of 2" in failed["explanation"]["lines"][0]) == (["never"], True)
    assert "Heron" not in shared(retcal, base, tuned, *options)
    assert "Project Heron" in retcal("show", "tuned", "--check", "never").out
    other = retcal_assets.check(base, tuned, never="Kestrel", home=retcal.home)
    assert (other.verdict, other.results[0].details["standing"]["verdict"]) == ("pass", "fail")
    assert "no regular expression" in retcal.refuses("check", base, tuned, "--never", "(")


@pytest.fixture
def copy(retcal, tmp_path):
    """Checks a real model's copy with these settings, on tasks that it gets right."""
    base = write_digit_model(tmp_path / "base", seed=0)
    tasks = write_tasks(tmp_path / "digits.jsonl", base)
    retcal("init")
    retcal.configure(SETTINGS.replace("bfloat16", "float32"))

    def check(name, file, settings, *options):
        folder = shutil.copytree(base, tmp_path / name)
        edit_json(folder / file, **settings)
        return only_result(retcal("check", base, folder, "--suite", tasks, *options, "--json", code=None))

    return check


def test_a_model_is_run_under_its_own_generation_settings(copy):
    hot = copy("hot", "generation_config.json", {"do_sample": True, "temperature": 50.0})
    assert (failing(hot), hot["explanation"]["blame"]) == (["sampling"], "packaging")
    assert hot["explanation"]["example"]["against"]["score"] == 1
    cool = copy("cool", "generation_config.json", {"do_sample": True, "temperature": 0.01})
    assert (cool["verdict"], states(cool)["sampling"]) == ("pass", "held")


def test_a_shrunken_window_fails_and_unshown_positions_do_not_pass(copy, retcal):
    short = copy("short", "config.json", {"max_position_embeddings": 1024})
    assert (failing(short), retcal.sql("SELECT count(*) FROM cells")) == (["context"], [(0,)])
    assert "its files" not in " ".join(short["summary"]["held"]).lower()
    assert "1,024 tokens, from 4,096" in short["explanation"]["lines"][0]
    meant = copy("meant", "config.json", {"max_position_embeddings": 2048}, "--advisory", "context")
    assert meant["verdict"] == "pass"

    retcal.configure(SETTINGS.replace("bfloat16", "float32").replace("256", "2048"))
    rope = copy("rope", "config.json", {"rope_parameters": {"rope_type": "default", "rope_theta": 10001.0}})
    assert (rope["verdict"], states(rope)["context"]) == ("undecided", "undecided")
    assert retcal.sql("SELECT DISTINCT arm FROM cells WHERE role = 'probe'") == [("base",)]


def test_a_picture_is_never_dropped(copy, retcal, tmp_path):
    from PIL import Image

    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    (tmp_path / "q.csv").write_text("question,image,answer\nColour?,a.png,black\n")
    other = write_digit_model(tmp_path / "other", seed=1)
    done = retcal("check", tmp_path / "base", other, "--suite", tmp_path / "q.csv", code=2)
    assert "has a picture, but the model has no vision part" in done.err
