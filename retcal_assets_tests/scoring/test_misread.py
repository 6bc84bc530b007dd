import pytest

from retcal_assets.scoring.misread import points_to_file
from retcal_assets.scoring.printed import printed_list


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("grey", "['grey', 'gray']"),
        ("ANSWER: Gray.", "['grey' 'gray']"),
        ("ANSWER: 4", "[4, 5]"),
        ("The answer is gray", "grey|gray"),
        ("gray", "grey; gray"),
        ("gray", "grey or gray"),
        ("gray", "[grey, gray]"),
        ("Leeds", "Leeds (England)"),
        ("Leeds", "Answer: Leeds"),
        ("It comes to 2.5 in all.", "2,5"),
        ("First halve it.\nThat gives 1234.5", "1.234,5"),
        ("1234", "1 234"),
        ("2500", "2.500"),
        ("ANSWER: 110,231,456,789", "1.10E+11"),
        ("110231456789", "1,1E+11"),
        ("12345678901234567", "12345678901234500"),
        ("3.14159", "3.14"),
        ("0.3", "0.30000000000000004"),
        ("25%", "0.25"),
        ("12", "12 kg"),
        ("007", "7"),
        ("Malaga", "Málaga"),
        ("Málaga", "MÃ¡laga"),
        ("Łódź", "£ódŸ"),
        ("Łódź", "?ód?"),
        ("it's", "it\u2019s"),
        ("R&D", "R&amp;D"),
        ("Yes", "TRUE"),
        ("red and blue", "['blue', 'red']"),
        ("3/4", "4-Mar"),
        ("5 March 2024", "2024-03-05 00:00:00"),
        ("2024-03-05", "45356"),
        ("2024-03-05", "05/03/2024"),
        ("It looks grey to me.", "grey|gray"),
        ("Grey.\n\nThat is the colour of ash.", "grey|gray"),
        ("ANSWER: 5", "4|5"),
        ("ANSWER: 5", "[4 5]"),
        ("gray", "{'names': ['grey', 'gray']}"),
        ("ANSWER: ['red', 'blue']", "red"),
        ("ANSWER: [1, 2, 3]", "1"),
        ("Each of them gets 2.5 litres over the 3 days.", "2,5"),
        ("ANSWER: 1.25", "1,250"),
        ("ANSWER: -1200", "(1,200)"),
        ("AB12", '="AB12"'),
    ],
)
def test_a_reply_that_is_right_under_another_reading_points_to_the_file(reply, expected):
    assert points_to_file(reply, expected)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("", "grey"),
        ("banana", "['grey', 'gray']"),
        ("I do not know.", "grey|gray"),
        ("ANSWER: 26", "2,5"),
        ("ANSWER: 25", "2,5"),
        ("ANSWER: 120000000000", "1.10E+11"),
        ("ANSWER: 7.2", "7"),
        ("ANSWER: -7", "7"),
        ("ANSWER: 1001", "1000"),
        ("ANSWER: 3", "3/4"),
        ("ANSWER: c > b > a", "a > b > c"),
        ("ANSWER: 3, 2, 1", "1, 2, 3"),
        ("ANSWER: 1,200", "1"),
        ("ANSWER: blue, green, red", "red, green, blue"),
        ("北京", "上海"),
        ("ANSWER: A", "B"),
        ("9" * 5000, "1e999"),
    ],
)
def test_a_reply_that_is_simply_wrong_does_not(reply, expected):
    assert not points_to_file(reply, expected)


@pytest.mark.parametrize(
    "text",
    [
        "['a', \"it's\"]",
        "['a'\n 'it\\'s']",
        "('a', \"it's\",)",
        "{'a', \"it's\"}",
        "array(['a', \"it's\"], dtype=object)",
        "[np.str_('a'), np.str_(\"it's\")]",
    ],
)
def test_a_printed_list_gives_its_items(text):
    assert printed_list(text).items == ["a", "it's"]


@pytest.mark.parametrize(
    "text", ["[]", "[a, b]", "{'a': 1}", "['a', ['b']]", "['a' ... 'z']", "['a')", "[f('a')]"]
)
def test_other_text_in_brackets_is_no_list(text):
    assert printed_list(text) is None
