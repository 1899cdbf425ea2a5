"""Values that Python tells apart, or takes as equal, where databases tend to do otherwise."""

from typing import Any

EMPTY: list[Any] = [None, "", "null", "None", 0, False, [], {}, [None], {"a": None}]
TYPES: list[Any] = [True, 1, 1.0, "1", "1.0", "true", "True", False, 0, -0.0, "0", 2, -1, [1]]
NUMBERS: list[Any] = [
    *(2**31, 2**53, 2**53 + 1, float(2**53), 2**63 - 1, 2**63, -(2**63) - 1),
    *(2**64, 2**64 + 1, float(2**64), str(2**64), 10**23, 1e23, 10**40, 10**40 + 1),
    *(0.3, 0.1 + 0.2, 1.5, 1, 1.0000000000000002, 0, 5e-324, 1e-7, 1.7976931348623157e308),
    *(0.9762551055929201, 0.97625510559292),  # a careless parser of decimals rounds the first
]
STRINGS: list[Any] = [
    *("a", "A", "a ", " a", "a\n", "a\x00", "a\x00b", "ab", "a%", "a_", "%", "a*", "a.", "a\\"),
    *("cafe", "caf\u00e9", "cafe\u0301", "CAF\u00c9", "caf\\u00e9", "\uff41", "ss", "\u00df"),
    *("\U0001f600", "\U0001f601", '"a"', "a'", "x" * 1100 + "a", "x" * 1100 + "b"),
]
NESTED: list[Any] = [
    *(
        [1],
        [True],
        [1.0],
        ["1"],
        [1, 2],
        [2, 1],
        [1, 1],
        [[1]],
        [],
        {},
        1,
        "[1]",
        "a",
        ["a"],
        ["A"],
    ),
    *({"a": 1}, {"a": 1.0}, {"A": 1}, {"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1, "b": None}),
    *({"a": {}}, {"a": {"b": [1]}}, {"a": {"b": [1, 2]}}, [2**64], [2**64 + 1]),
]
KEYS = [
    *(
        "k",
        "K",
        "k ",
        "",
        "a.b",
        "a",
        "a[0]",
        "$.a",
        "$gt",
        "*",
        "%",
        "_",
        "0",
        "a,b",
        "a-b",
        "a:b",
    ),
    *('a"b', "a'b", "a\\b", "k\n", "k\x00", "cl\u00e9", "cle", "\U0001f511", "y" * 300 + "a"),
    *("y" * 300 + "b", "status", "limit", "metadata", "__proto__"),
]
# Each of these would be found by reading one of the keys above as a path.
PATH_DECOYS: list[dict[str, Any]] = [{"a": {"b": "v"}}, {"a": ["v"]}, {"other": {"k": "v"}}]

TITLES = [
    *("Quarterly Report", "quarterly  report", "Report, quarterly", "100% sure", "100 is sure"),
    *("a_b", "axb", "a.b", "a*b", "a\\b", "[ab]", 'it\'s "so"', "Caf\u00e9", "cafe", "a!b"),
    *("\u041f\u0440\u0438\u0432\u0435\u0442", "\U0001f600 day", "line\nbreak", "z" * 600 + " End"),
]
TITLE_PARTS = [
    *("report", "REPORT", "Quarterly Report", "terly rep", "report ", " report", " ", "%", "100%"),
    *("0% s", "_", "a_b", "a.b", "a*b", ".*", "\\", "a\\b", "[ab]", "(", "'", '"so"', "!", "^q"),
    *("caf\u00e9", "CAF\u00c9", "cafe", "\u043f\u0420\u0438", "\U0001f600", "\U0001f601", "\n"),
    *("end", "null", "title", "u00e9"),
]

WHITESPACE = [chr(point) for point in range(0x3001) if chr(point).isspace()]
LOOKS_BLANK = ["\u200b", "\ufeff", "\u180e", "\u2060", "\x00", "\x1b"]
MARKERS: dict[str, list[Any]] = {
    "system": [
        *(True, 1, -1, 0.5, "true", "false", "0", " ", [0], [None], {"a": None}),
        *(False, 0, 0.0, "", [], {}, None),
    ],
    "task_analysis_seat": [
        *("seat", " seat ", "0", "null", "false", "\\t", *LOOKS_BLANK),
        *(None, "", "".join(WHITESPACE), *WHITESPACE),
    ],
    "thread_type": [
        *("system", "scheduler"),
        *("System", "SCHEDULER", "system ", "systems", "schedule", "user", "", None, ["system"]),
    ],
}
MARKER_DECOYS: list[dict[str, Any]] = [
    {},
    {"System": True},
    {"inner": {"system": True, "thread_type": "system", "task_analysis_seat": "seat"}},
    {"title": "system", "type": "scheduler"},
    {"system": False, "thread_type": "scheduler"},
    {"system": False, "thread_type": "user", "task_analysis_seat": "seat"},
    {"system": True, "thread_type": "user", "task_analysis_seat": ""},
]
