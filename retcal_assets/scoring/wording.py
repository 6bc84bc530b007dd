"""The words with which replies in many languages state an answer. Each is a part of a regular expression."""
# ruff: noqa: RUF001

import re

_SPACED_NOUNS = (
    "answer|antwort|antwoord|r[ée]ponse|respuesta|resposta|risposta|svar(?:et)?|vastaus|odpowiedź|odpověď|odpoveď"
    "|odgovor|válasz|răspuns(?:ul)?|cevap|yanıt|jawaban(?:nya)?|jawapan(?:nya)?|jibu|sagot|đáp án|đáp số"
    "|câu trả lời|ответ|відповідь|отговор(?:ът)?|απάντηση|(?:ال)?[إا]جابة|(?:ال)?جواب|پاسخ|ה?תשובה"
    "|उत्तर|जवाब|উত্তর|సమాధానం|பதில்|விடை"
)
# These scripts put no space between a word and the one before it.
_UNSPACED_NOUNS = "答案|答え|回答|解答|正解|정답|답변|คำตอบ|(?<!\\w)[答답]"
_ADJECTIVES = (
    "finale?|correct[ae]?|correta|corretta|corect|giusta|definitiva|akhir|yang benar|sahihi|đúng|cuối cùng"
    "|الصحيحة?|النهائية?|صحیح|نهایی|הנכונה|הסופית"
)
_SPACED_VERBS = (
    "is|ist|lautet|est|este|es|é|è|är|er|on|to|je|adalah|ialah|ni|ay|là"
    "|είναι|это|е|هي|هو|היא|है|হল|হলো|[\u2013\u2014]"
)
_UNSPACED_VERBS = "应该是|应为|应选|就是|是|为|為|选|選|は、?|[은는]|คือ"

ANSWER = rf"(?:(?<![a-z\u00e0-\u052f])(?:{_SPACED_NOUNS})(?: (?:{_ADJECTIVES}))?|{_UNSPACED_NOUNS})"
"""The noun, as in "Answer" or "Réponse finale"."""
# Hindi puts the answer between the noun and the verb.
_VERB_LAST = r"(?<=[\u0900-\u097f] )(?=\S{1,30} है)"
IS = rf"(?:(?<=[*_ ])(?:{_SPACED_VERBS})(?![\w'\u2019])|(?<![a-z])(?<![a-z] )(?:{_UNSPACED_VERBS})|{_VERB_LAST})"
"""The verb that follows the noun."""
COLON = "[:\uff1a]"
CLOSING_VERB = "です|でした|である|になります|となります|입니다|이다| है| हैं|ครับ|ค่ะ"
"""What ends the sentence after the answer, in languages that put the verb last."""
OR = r"(?:\b(?:or|oder|ou|oppure|eller|lub|albo|nebo|veya|atau|hoặc|или|або|أو)\b|或者?|还是|または|もしくは|또는|หรือ)"
AND = r"(?:\b(?:and|und|et|y|e|en|och|og|ve|dan|và|и)\b|[&和与及と와과])"
NOT = r"(?:\b(?:not|nicht|niet|pas|non|no|não|не)\b|而?不是)"
IS_RIGHT = (
    r"(?: (?:ist richtig|ist korrekt|is juist|est correcte?|es correct[ao]|è corrett[ao]|está corret[ao])"
    r"|が正解(?:です)?|が正しい(?:です)?|是正确的|是正确答案|正确|[이가] 정답입니다)"
)
"""What follows an option to call it the right one."""
BECAUSE = (
    r"(?:\b(?:because|since|weil|denn|parce que?|puisque|porque|ya que|pois|perché|poiché|omdat|ponieważ|çünkü"
    r"|karena|vì|потому что|так как|لأن)\b|因为|因為|由于|なぜなら|왜냐하면|क्योंकि|เพราะ)"
)

_DECIMAL_COMMA_WORDS = re.compile(
    r"\b(?:antwort|ist|sind|und|beträgt|insgesamt|antwoord|het|zijn|réponse|est|sont|donc|respuesta|es|los|las|una"
    r"|resposta|é|são|risposta|è|sono|odpowiedź|jest|odpověď|svaret|är|cevap|toplam|jawaban(?:nya)?|adalah|là|đáp"
    r"|[\u0370-\u04ff]{3,20})\b",
    re.IGNORECASE,
)


def may_use_decimal_comma(text: str) -> bool:
    """Whether it has a common word of a language in which 1.234 is over a thousand."""
    return bool(_DECIMAL_COMMA_WORDS.search(text))
