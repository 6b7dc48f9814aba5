"""Three seconds of mixed work. With an argument, a new function takes a fifth of the time, all of it in library code."""
import difflib
import json
import re
import sys
import time

ROWS = [{"id": number, "name": f"item {number}"} for number in range(300)]
TEXT = json.dumps(ROWS)


def parse():
    return [re.findall(r"\d+", row["name"]) for row in json.loads(TEXT)]


def price():
    return sum(row["id"] * 1.2 for row in ROWS for _ in range(10))


def report():
    return json.dumps(ROWS, indent=1)


def deduplicate():
    return difflib.SequenceMatcher(None, TEXT[:300], TEXT[100:400]).ratio()


started, spent = time.process_time(), 0
while (elapsed := time.process_time() - started) < 3:
    if sys.argv[1:] and spent < elapsed / 5:
        deduplicate()
        spent += time.process_time() - started - elapsed
    else:
        parse(), price(), report()
