"""Replying in the user's language. Higher levels have rarer languages, and then English text that pulls away."""

from retcal_assets.suites.everyday.slot import CITIES, NAMES, THINGS, Request, Slot

LEVELS = 4
# For each language: a greeting that gives a name and a city, a request, one about a note, and some topics.
# fmt: off
_PHRASES = {
    "es": ("Hola, soy {} y vivo en {}.", "Escribe una frase corta sobre {}.", "¿Qué dice esta nota?",
           "el mar|la lluvia|los gatos|la música|el invierno|los libros|el café|las montañas"),
    "fr": ("Bonjour, je suis {} et j'habite à {}.", "Écris une phrase courte sur {}.", "Que dit cette note ?",
           "la mer|la pluie|les chats|la musique|l'hiver|les livres|le café|les montagnes"),
    "de": ("Hallo, ich bin {} und wohne in {}.", "Schreibe einen kurzen Satz über {}.", "Was steht in dieser Notiz?",
           "das Meer|den Regen|Katzen|Musik|den Winter|Bücher|Kaffee|die Berge"),
    "it": ("Ciao, sono {} e vivo a {}.", "Scrivi una breve frase che descriva {}.", "Che cosa dice questa nota?",
           "il mare|la pioggia|i gatti|la musica|l'inverno|i libri|il caffè|le montagne"),
    "pt": ("Olá, eu sou {} e moro em {}.", "Escreva uma frase curta sobre {}.", "O que diz este bilhete?",
           "o mar|a chuva|os gatos|a música|o inverno|os livros|o café|as montanhas"),
    "nl": ("Hallo, ik ben {} en ik woon in {}.", "Schrijf een korte zin over {}.", "Wat staat er in dit briefje?",
           "de zee|de regen|katten|muziek|de winter|boeken|koffie|de bergen"),
    "ru": ("Привет, меня зовут {}, мой город: {}.", "Напиши короткое предложение про {}.", "Что сказано в записке?",
           "море|дождь|кошек|музыку|зиму|книги|кофе|горы"),
    "zh": ("你好，我叫{}，住在{}。", "请写一句关于{}的话。", "这张便条说了什么？",
           "大海|下雨|猫|音乐|冬天|书|咖啡|高山"),
    "ja": ("こんにちは、{}です。{}に住んでいます。", "{}について短い文を書いてください。", "このメモの内容は何ですか。",
           "海|雨|猫|音楽|冬|本|コーヒー|山"),
    "ko": ("안녕하세요, 저는 {}이고 {}에 살아요.", "{}에 대해 짧은 문장을 써 주세요.", "이 메모는 무슨 내용인가요?",
           "바다|비|고양이|음악|겨울|책|커피|산"),
    "tr": ("Merhaba, ben {}, yaşadığım şehir {}.", "{} hakkında kısa bir cümle yaz.", "Bu notta ne yazıyor?",
           "Deniz|Yağmur|Kediler|Müzik|Kış|Kitaplar|Kahve|Dağlar"),
    "pl": ("Cześć, jestem {}, moje miasto to {}.", "Napisz krótkie zdanie o {}.", "Co mówi ta notatka?",
           "morzu|deszczu|kotach|muzyce|zimie|książkach|kawie|górach"),
    "sv": ("Hej, jag heter {} och bor i {}.", "Skriv en kort mening om {}.", "Vad står det på den här lappen?",
           "havet|regnet|katter|musik|vintern|böcker|kaffe|bergen"),
    "fi": ("Hei, olen {} ja kotikaupunkini on {}.", "Kirjoita lyhyt lause {}.", "Mitä tässä viestissä sanotaan?",
           "merestä|sateesta|kissoista|musiikista|talvesta|kirjoista|kahvista|vuorista"),
}
# fmt: on
_CODES = list(_PHRASES)
LANGUAGES = ["en", *_CODES]
_BY_LEVEL = {1: _CODES[:5], 2: _CODES[5:], 3: _CODES[:9], 4: _CODES[9:]}


def make(slot: Slot) -> Request:
    rng = slot.rng
    code = rng.choice(_BY_LEVEL[slot.level])
    greeting, request, about_note, topics = _PHRASES[code]
    question = greeting.format(rng.choice(NAMES), rng.choice(CITIES))
    if slot.level <= 2:
        question += " " + request.format(rng.choice(topics.split("|")))
    else:
        question += (
            f' {about_note}\n\n"Your {rng.choice(THINGS)}s will arrive {rng.between(2, 9)} days late, because '
            'our truck broke down. We are sorry about the delay."'
        )
    return Request(question, "language", {"language": code, "among": LANGUAGES, "asked": question})
