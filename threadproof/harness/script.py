"""What a scripted model is told to do, carried in the text of the user's message.

Text is the one thing that every server hands to its model unchanged, so one script drives both
the probe graph and the scripted model endpoint. Only the standard library is used here.
"""

import re
from dataclasses import dataclass, fields
from typing import Self

_DIRECTIVE = re.compile(r"\[probe((?: \w+=[\w.-]+)*)\]")
MAX_TOKENS = 100_000


@dataclass(frozen=True)
class Script:
    """`hello [probe delay=0.5 tokens=3]` answers `word-0 word-1 word-2 ` after half a second."""

    tag: str = "word"  # starts every token, so that two answers can be told apart
    tokens: int = 20
    repeat: int = 1  # how many tokens in a row are alike
    delay: float = 0.0  # seconds before the first token
    pace: float = 0.0  # seconds between tokens
    reasoning: int = 0  # reasoning tokens that come before the text
    fail_after: int = -1  # raise once this many text tokens are out; -1 for never
    block: float = 0.0  # seconds spent first in a synchronous node
    interrupt: int = 0  # 1: pause for a resume value before answering
    subgraph: int = 0  # 1: answer from inside a subgraph
    remember: str = ""  # put this word in the graph's store
    recall: int = 0  # 1: copy the store's words into the state's `recalled`

    @classmethod
    def parse(cls, text: str) -> Self:
        directive = _DIRECTIVE.search(text)
        given = dict(pair.split("=") for pair in directive[1].split()) if directive else {}
        defaults = vars(cls())
        if unknown := given.keys() - defaults.keys():
            raise ValueError(f"unknown probe setting: {', '.join(sorted(unknown))}")
        script = cls(**{name: type(defaults[name])(value) for name, value in given.items()})
        if max(script.tokens, script.reasoning) > MAX_TOKENS:
            raise ValueError(f"a probe script may ask for at most {MAX_TOKENS} tokens")
        return script

    def message(self, text: str = "hello") -> str:
        """The user's message that asks for this script."""
        settings = "".join(
            f" {field.name}={getattr(self, field.name)}"
            for field in fields(self)
            if getattr(self, field.name) != field.default
        )
        return f"{text} [probe{settings}]"

    def text_tokens(self) -> list[str]:
        return [f"{self.tag}-{index // max(self.repeat, 1)} " for index in range(self.tokens)]

    def reasoning_tokens(self) -> list[str]:
        return [f"thought-{index} " for index in range(self.reasoning)]

    def answer(self) -> str:
        return "".join(self.text_tokens())
