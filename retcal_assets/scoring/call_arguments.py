"""The four notations in which models write a call's arguments.

Each reader takes the text after a tool's name. It gives the arguments, or None if a server could not read
them, and how many characters they take up.
"""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from retcal_assets.scoring.markers import STRING_QUOTE

Read = tuple[Any, int]
_UNREADABLE: Read = (None, 0)

_PARAMETER = re.compile(
    r"""\s*+(?:
    <[^<>=\n]{0,12}?parameter(?:=|\ name=")(?P<key>[^<>"\n]{1,100}+)"?(?P<attributes>[^<>]{0,40})>
        (?P<value>.*?)</[^<>\n]{0,12}?parameter>
    | <arg_key>(?P<arg_key>[^<>]{1,100})</arg_key>\s*+<arg_value>(?P<arg_value>.*?)</arg_value>
    )""",
    re.VERBOSE | re.DOTALL,
)
_END_OF_PARAMETERS = re.compile(r"\s*+(?:\Z|</[^<>\n]{0,12}?(?:function|invoke|tool_call)>)")
_GEMMA_QUOTE = re.compile(f"{re.escape(STRING_QUOTE)}|<escape>")
_GEMMA_END = re.compile(r"<tool_call\|>|<end_function_call>|\Z")
_BARE_KEY = re.compile(r"(?<=[{,])\s*+([^\s{}\[\],:\"][^{}\[\],:\"]*+):")
_BARE_PAIR = re.compile(r"[{,](\w++):([^,}]*+)")
_PYTHON_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|\w+|.""", re.DOTALL)
_JSON_CONSTANTS = {"true": "True", "false": "False", "null": "None"}
_PYTHON_ERRORS = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)


class Unquoted(str):
    """A value from a notation without quotes, where only the tool's schema tells the text 7 from the number."""

    def typed(self) -> Any:
        """What it is, if the parameter takes no text."""
        with suppress(ValueError, RecursionError):
            return json.loads(self)
        arguments, length = python_arguments(f"(value={self})")
        if arguments and len(arguments) == 1 and length == len(f"(value={self})"):
            return arguments["value"]
        return str(self)


def json_arguments(text: str) -> Read:
    with suppress(ValueError, RecursionError):
        return json.JSONDecoder().raw_decode(text)
    return _UNREADABLE


def tagged_arguments(text: str) -> Read:
    """A pair of tags around each value, as Qwen3.5, GLM, DeepSeek V4 and Muse write them."""
    arguments: dict[str, Any] = {}
    position = 0
    while parameter := _PARAMETER.match(text, position):
        position = parameter.end()
        if parameter["arg_key"]:
            arguments[parameter["arg_key"].strip()] = Unquoted(parameter["arg_value"].strip())
        elif 'string="true"' in parameter["attributes"]:
            arguments[parameter["key"]] = parameter["value"]
        elif 'string="false"' in parameter["attributes"]:
            arguments[parameter["key"]] = Unquoted(parameter["value"].strip()).typed()
        else:
            arguments[parameter["key"]] = Unquoted(parameter["value"].strip())
    end = _END_OF_PARAMETERS.match(text, position)
    return (arguments, end.end()) if end else _UNREADABLE


def gemma_arguments(text: str) -> Read:
    """JSON with bare keys, and a control token for each quote."""
    end = _GEMMA_END.search(text)
    assert end  # The end of the text matches too.
    pieces = []
    for number, piece in enumerate(_GEMMA_QUOTE.split(text[: end.start()])):
        is_string = number % 2 == 1
        if is_string:
            pieces.append(json.dumps(piece))
        else:
            pieces.append(_BARE_KEY.sub(r'"\1":', piece).replace(":None", ":null"))
    arguments = json_arguments("".join(pieces))[0]
    if arguments is None:
        # A model may also write plain JSON here.
        arguments = json_arguments(text)[0]
    return arguments, end.end()


def stripped_arguments(text: str) -> Read:
    """JSON, or what is left of Gemma's notation where special tokens were stripped."""
    body, brace, _ = text.partition("}")
    pairs = _BARE_PAIR.findall(body)
    if body.startswith('{"') or not pairs:
        return json_arguments(text)
    return {key: Unquoted(value.strip()) for key, value in pairs}, len(body + brace)


def python_arguments(text: str) -> Read:
    """Keywords and literals in parentheses, as LFM and OLMo write them. Nothing is ever run."""
    tokens = []
    depth = 0
    for token in _PYTHON_TOKEN.finditer(text):
        # Templates mix in JSON's constants, and leave a line break within a string as it is.
        is_string = token[0][0] in "'\""
        tokens.append(token[0].replace("\n", r"\n") if is_string else _JSON_CONSTANTS.get(token[0], token[0]))
        if token[0] == "(":
            depth += 1
        elif token[0] == ")":
            depth -= 1
        if depth == 0:
            return _keywords("".join(tokens)), token.end()
    return None, len(text)


def _keywords(source: str) -> dict[str, Any] | None:
    # Python would warn of an unknown escape, on the user's terminal.
    with suppress(*_PYTHON_ERRORS), warnings.catch_warnings(action="ignore"):
        call = ast.parse(f"tool{source}", mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    return None
