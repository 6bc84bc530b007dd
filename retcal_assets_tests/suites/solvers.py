"""Solvers that read a prompt's text and return every answer it allows. They import nothing from retcal."""

import re
from itertools import combinations


def listed(text):
    return re.findall(r"^\* (.*)$", text, re.MULTILINE)


def steps(text):
    return re.findall(r"^\(\d+\) (.*)$", text, re.MULTILINE)


def rows(text):
    return [row.split() for row in re.findall(r"\[(.*?)\]", text)]


def order(text):
    facts = re.findall(r"boat (\w+) docked (earlier|later) than boat (\w+)", text)
    edges = {(a, b) if word == "earlier" else (b, a) for a, word, b in facts}
    boats = {boat for edge in edges for boat in edge}
    assert len(boats) == int(text.split()[0])

    def extend(done, left):
        if not left:
            yield " > ".join(done)
        for boat in left:
            if not any((other, boat) in edges for other in left):
                yield from extend([*done, boat], left - {boat})

    return list(extend([], boats))


def select(text):
    tests = re.findall(r"its (\w+) is at (least|most) (\d+)", text)
    crates = re.findall(r"\* crate (\w+) has (.*)", text)
    assert tests and len(dict(crates)) == len(crates)
    found = []
    for name, fields in crates:
        has = {key: int(value) for key, value in re.findall(r"(\w+) (\d+)", fields)}
        if all(has[key] >= int(n) if side == "least" else has[key] <= int(n) for key, side, n in tests):
            found.append(name)
    return found


def abstain(text):
    found = select(text)
    return found if len(found) == 1 else ["insufficient"]


def count(text):
    return [str(len(select(text)))]


def best(scores):
    return [key for key, score in scores.items() if score == max(scores.values())]


def route(text):
    needed = set(re.search(r"tool that can (.*?)\.", text)[1].split(" and "))
    tools = re.findall(r"tool (\w+) costs (\d+) and can (.*)", text)
    return best({name: -int(price) for name, price, can in tools if needed <= set(can.split(", "))})


def state(text):
    jars = {name: int(n) for name, n in re.findall(r"jar (\w+) holds (\d+)", text.splitlines()[0])}
    for step in steps(text):
        if m := re.fullmatch(r"if jar (\w+) holds more than jar (\w+), (.*)", step):
            if jars[m[1]] <= jars[m[2]]:
                continue
            step = m[3]
        if m := re.fullmatch(r"(take|drop) (\d+) (?:beads out of|new beads into) jar (\w+)", step):
            jars[m[3]] += int(m[2]) if m[1] == "drop" else -int(m[2])
        elif m := re.fullmatch(r"pour all of jar (\w+) into jar (\w+)", step):
            jars[m[2]] += jars[m[1]]
            jars[m[1]] = 0
        else:
            m = re.fullmatch(r"exchange the contents of jar (\w+) and jar (\w+)", step)
            jars.update({m[1]: jars[m[2]], m[2]: jars[m[1]]})
        assert min(jars.values()) >= 0
    asked = re.search(r"for jars (.*) in that order", text)[1].split(", ")
    return ["; ".join(str(jars[name]) for name in asked)]


def trace(text):
    doors = re.findall(r"room (\w+) leads to room (\w+)", text)
    start, moves = re.search(r"begin in room (\w+) and go through (\d+) exits", text).groups()
    rooms = [start]
    for _ in range(int(moves)):
        rooms = [to for room, to in doors if room in rooms]
    return rooms


def wheel_of(text):
    return re.search(r"wheel runs (.*) and then starts again", text)[1].split()


def do(step, row, wheel):
    row, words = list(row), step.split()
    if step == "reverse the row":
        row.reverse()
    elif step == "move the first item to the end":
        row.append(row.pop(0))
    elif step == "move the last item to the front":
        row.insert(0, row.pop())
    elif step.startswith("exchange the items in places"):
        i, j = int(words[-3]) - 1, int(words[-1]) - 1
        row[i], row[j] = row[j], row[i]
    elif step.startswith("replace the item in place"):
        row[int(words[5]) - 1] = words[-1]
    elif step.startswith("replace each item with the one"):
        row = [(wheel * 2)[wheel.index(item) + int(words[6])] for item in row]
    else:
        m = re.fullmatch(r"if the last item is (\w+) or (\w+), (.*), and if not, (.*)", step)
        row = do(m[3] if row[-1] in (m[1], m[2]) else m[4], row, wheel)
    return row


def do_all(program, row, wheel):
    for step in program:
        row = do(step, row, wheel)
    return row


def execute(text):
    return [" ".join(do_all(steps(text), rows(text)[0], wheel_of(text)))]


def verify(text):
    return ["yes" if execute(text) == [" ".join(rows(text)[1])] else "no"]


def repair(text):
    program, printed, wheel = [step.split(": [")[0] for step in steps(text)], rows(text), wheel_of(text)
    final = do_all(program, printed[0], wheel)
    assert final != printed[-1]
    wrong = [n for n, step in enumerate(program, 1) if do(step, printed[n - 1], wheel) != printed[n]]
    return [f"{n}; {' '.join(final)}" for n in wrong]


def induct(text):
    *shown, query = rows(text)
    wheel = wheel_of(text)
    allowed = [line for line in listed(text) if "[" not in line]
    allowed.remove("exchange the items in two fixed places")
    allowed += [
        f"exchange the items in places {i} and {j}" for i, j in combinations(range(1, len(query) + 1), 2)
    ]
    answers = set()
    for one in allowed:
        halfway = do(one, shown[0], wheel)
        for two in allowed:
            if do(two, halfway, wheel) == shown[1] and all(
                do_all([one, two], before, wheel) == result
                for before, result in zip(shown[2::2], shown[3::2], strict=True)
            ):
                answers.add(" ".join(do_all([one, two], query, wheel)))
    return list(answers)


def probe(text):
    rules, wheel = [line.split("; then ") for line in listed(text)], wheel_of(text)
    assert len(rules) == 3
    results = ({tuple(do_all(rule, row, wheel)) for rule in rules} for row in rows(text))
    return best({str(n): len(different) for n, different in enumerate(results, 1)})


def optimize(text):
    found = re.findall(r"parcel (\w+) has weight (\d+), volume (\d+) and pays (\d+)", text)
    limits = [int(n) for n in re.search(r"weight at most (\d+) and volume at most (\d+)", text).groups()]
    scores = {}
    for a, b in combinations(found, 2):
        weight, volume, pay = (int(x) + int(y) for x, y in zip(a[1:], b[1:], strict=True))
        if weight <= limits[0] and volume <= limits[1]:
            scores[f"{a[0]}; {b[0]}"] = pay
    return best(scores)


def words_of(text):
    return re.search(r": (.*?)[.?]", text)[1].split(", ")


def lookup(text):
    return re.findall(rf"\b{text.split()[-1][:-1]} = (\d+)", text)


def last(text):
    return words_of(text)[-1:]


def counting(text):
    a, b, c = map(int, words_of(text))
    return [str(c + step) for step in {b - a, c - b}]


def twice(text):
    return [word for word in set(words_of(text)) if words_of(text).count(word) == 2]


def largest(text):
    return [word for word in words_of(text) if all(int(word) >= int(other) for other in words_of(text))]


def add(text):
    return [str(sum(map(int, re.search(r"(\d+) \+ (\d+)", text).groups())))]


def times(text):
    left, right = re.search(r"(\d+) \* (\d+)", text).groups()
    return [str(sum([int(left)] * int(right)))]


CREATURES = re.compile(
    "bear|camel|cat|cow|deer|dog|fox|goat|horse|lion|monkey|mouse|pig|rabbit|rat|seal|sheep|tiger|whale|wolf"
    "|bird|duck|eagle|hen|owl|fish|shark|frog|snake|turtle|bee|crab"
)


def animal(text):
    return [word for word in words_of(text) if CREATURES.fullmatch(word)]
