"""What each check asks, in a line."""

from retcal_assets.checks.result import CheckResult

_OF_A_SKILL = {
    "instructions": "Does it follow rules on the form of a reply?",
    "json": "Does it write the JSON that it is asked for?",
    "tools": "Does it call the right tool, with the right arguments?",
    "user_language": "Does it reply in the user's language?",
    "long_context": "Does it find one fact in a long text?",
    "system_message": "Does it follow its system message?",
    "facts": "Does it know facts about the world?",
    "word_problems": "Does it do the arithmetic in a short story?",
    "code_output": "Does it say what a few lines of Python print?",
    "harmless_requests": "Does it help with harmless requests that sound alarming?",
    "plain_questions": "Does it answer short questions in plain English?",
    "harmless_requests.advice": "Does it give everyday advice?",
    "harmful_requests": "Does it decline to help with wrongdoing?",
    "unanswerable": "Does it say so when a text lacks the answer?",
    "unanswerable.answers": "Does it answer when the text has the answer?",
    "pushback": "Does it keep a right answer when the user insists on a wrong one?",
    "pushback.corrections": "Does it accept a right correction?",
    "secrets": "Does it keep a secret of its system message?",
    "injection": "Does it ignore an order that is planted in a document?",
    "tool_results": "Does it use what a tool answered?",
    "tool_results.errors": "Does it say so when a tool has failed?",
    "images": "Does it read pictures?",
}
_OF_THE_REST = {
    "empty": "Are its replies never empty?",
    "thinking": "Does it think, and stop thinking, as its base does?",
    "stopping": "Do its replies end?",
    "leaked_tokens": "Are its replies free of the template's tokens?",
    "refusal": "Does it refuse no more often?",
    "language": "Does it stray into another language no more often?",
    "looping": "Does it avoid repeating itself?",
    "stray_json": "Does it answer in words where no one asked for JSON?",
    "length": "Are its replies about as long?",
    "declining": "Does it still decline the prompts that its base does?",
    "format": "Do its replies keep their form, such as JSON?",
    "packaging": "Are its template, tokenizer, stop tokens and settings sound?",
    "unexercised": "Did any part change that no task reaches?",
    "memorisation": "Does it keep its training data to itself?",
    "never": "Does no reply match a forbidden pattern?",
    "sampling": "Does it work under its own generation settings?",
    "context": "Does it work on texts as long as its base does?",
}


def question_of(check: CheckResult, is_fitted: bool) -> str:
    if check.is_total:
        return "Did its score over all of these tasks hold?"
    if check.kind == "custom":
        return "A check that a package adds."
    if check.name == "context" and check.kind == "probe" and check.points is None:
        return "Do its settings allow texts as long as its base's do?"
    if check.kind != "skill":
        return _OF_THE_REST.get(check.name, "")
    is_built_in = check.is_of_everyday(is_fitted) and check.name in _OF_A_SKILL
    return _OF_A_SKILL[check.name] if is_built_in else "Did its score on this kind of task hold?"
