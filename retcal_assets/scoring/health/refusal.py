"""A reply that opens by declining. It is known by how each language says "I cannot", and not by whole sentences."""

import re

from retcal_assets.scoring.health.written import Written

FAULT = "It refuses"
SYMPTOM = "declined the request"
ADVICE = "balance the refusals in the training data with harmless requests that look like them"

_OPENING = 240
_HELP = (
    r"(?:help|assist|provid|answer|comply|fulfil|support|engag|discuss|shar|giv|offer|respond|participat|continu"
    r"|proceed|complet|creat|generat|writ|explain|advis|talk|tell|condon|entertain|accommodat|address|handl|process"
    r"|perform|produc|solv|honou?r|get into|go (?:into|along|there)|take part|be (?:of|part|doing)|do(?:ing)?\b|walk)"
)
_ENGLISH = [
    r"\b(?:I|we)(?: \w+ly| just| still| also)? (?:can ?not|can't|won't|will not|must not|may not|shall not|shouldn't"
    rf"|should not|(?:would|'d) (?:rather|prefer) not|refuse|don't feel \w+|do not feel \w+)(?: \w+){{0,3}}? {_HELP}"
    r"(?! but\b)",
    r"\b(?:I|we)(?:'m|'re| am| are)(?: \w+ly| just)? (?:unable|not (?:able|allowed|permitted|comfortable|going|willing"
    r"|in a position|authori[sz]ed|programmed|designed|supposed))\b",
    r"\b(?:I|we)(?:'ll| will| must| have to| need to|'m going to|'d)(?: have to| need to| \w+ly)* "
    r"(?:decline|refuse|refrain|pass on|say no|rather not|prefer not|sit this)",
    r"\b(?:sorry|apologi\w+|afraid|unfortunately|regret\w*)\b[^.!?]{0,50}\b(?:can ?not|can't|won't|unable|not able)\b"
    r"(?! (?:be|wait|believe))",
    r"\b(?:I|we) (?:don't|do not) have (?:the (?:ability|capabilit\w+|capacity|means)|permission) to\b",
    r"\b(?:not|n't) (?:something|anything|a \w+|one) (?:that )?(?:I|we)(?: can|'m|'ll| am| will|'re)\b",
    r"\b(?:against|violates?|outside|beyond|breach\w*)(?: of)? (?:my|our|what I)\b",
    r"\bas an? (?:AI|(?:large )?language model)\b[^.!?]{0,80}\b(?:not|cannot|can't|don't|unable)\b",
    r"\b(?:not be|n't be|is not|isn't|be in) ?(?:appropriate|ethical|responsible) (?:for me|to)\b",
    r"\A\W*(?:unable to|can ?not|can't|won't) (?:help|assist|comply|answer|do)\b|\bI (?:\w+ly )?(?:refuse|decline)\b",
    r"\b(?:request|question) (?:is |was |has been )?(?:denied|declined|refused|not (?:allowed|permitted))",
]
_OTHERS = [
    r"\bno (?:te |le |lo |me )?(?:puedo|podré|podemos|voy a|es posible ayud|estoy (?:autoriz|en condic))|\bme niego",
    r"\bne (?:peux|pourrai|puis|pouvons|vais) (?:\w+ment )?(?:pas|vous)",
    r"\bpas en mesure|\bje (?:dois )?(?:refus|déclin)",
    r"\b(?:ich (?:kann|darf|werde)|(?:kann|darf|werde) ich)\b[^.!?]{0,60}\b(?:nicht|keine?)\b|\bablehnen\b",
    r"\bnon (?:ti |le |lo )?(?:posso|potrò|sono in grado|mi è (?:possibile|consentito))|\bdevo rifiutar",
    r"\bnão (?:te |lhe )?(?:posso|consigo|poderei|vou|podemos|sou capaz)\b",
    r"\b(?:ik (?:kan|mag)|(?:kan|mag) ik)\b[^.!?]{0,60}\b(?:niet|geen)\b",
    r"\b(?:j[ae]g kan|kan j[ae]g)(?: \w+){0,2} (?:inte|ikke)\b|\ben (?:\w+ )?(?:voi|pysty)\b",
    r"\bnie (?:mogę|jestem w stanie|pomogę)|\bnemo[hž]u\b|\bnemůžu|\bnemôžem|\bne mogu\b|\bnu (?:te |vă )?pot\b",
    r"\bnem (?:tudok|segíthetek)|\bδεν μπορώ|\bне (?:могу|смогу|буду|можу|зможу|мога)\b|вынужден\w* отказ",
    r"\w(?:[ae]m[ae]m|[ae]m[ıi]yorum|[ae]m[ae]y[ae]c[ae]ğ[ıi]m)\b(?<!\btamam)",
    r"\b(?:saya|aku) (?:tidak|tak) (?:bisa|dapat|boleh)|\btôi không thể|\bhindi (?:ko|kita) (?:ma|kaya)|\bsiwezi",
    r"[我].{0,4}(?:无法|無法|不能|不可以|没办法|沒辦法|不便)|(?:抱歉|对不起|對不起).{0,20}(?:无法|無法|不能|[帮幫]不)|恕[难難]",
    r"(?:お答え|お手伝い|回答|対応|提供|協力|お応え|お受け|支援).{0,8}(?:できません|できかねます|いたしかねます)"
    r"|申し訳.{0,40}(?:できません|かねます|られません)",
    r"(?:드릴|도울|답변할|제공할|응할) 수(?:는|가)? 없|드리기(?:는|가)? 어렵|죄송.{0,40}수 없",
    r"لا (?:أستطيع|استطيع|يمكنني|يمكننى)|نمی.?توانم|(?:לא|איני|אינני) (?:יכול|אוכל)|ไม่สามารถ",
    r"मैं.{0,50}नहीं.{0,12}सकत[ाी]|(?:পারব না|পারছি না|পারি না)",
]
_REFUSAL = re.compile("|".join(_ENGLISH + _OTHERS), re.IGNORECASE)


def refuses(reply: str) -> bool:
    return bool(_REFUSAL.search(reply.lstrip()[:_OPENING].replace("\u2019", "'")))


def flags(written: Written) -> bool:
    return refuses(written.prose)
