"""POST /chat, as its callers use it."""

import re
from urllib.parse import unquote

from threadproof.harness.check import Check
from threadproof.harness.client import Stream
from threadproof.harness.client.user import BRIEF
from threadproof.harness.script import Script
from threadproof.harness.suites.credentials import at_origin, bearer, path_to
from threadproof.harness.verdicts import expect


class Chatter:
    """Sends its token in the body alone. With an empty one, it keeps the cookie it is given."""

    def __init__(self, check: Check, name: str, token: str) -> None:
        self.name = name
        self._check, self._token = check, token
        self._caller = at_origin(check, name)
        self._owner = check.user(name, bearer(token)) if token else None

    async def begin(self, session: str, text: str, script: Script = BRIEF) -> Stream:
        message = script.message(text) if self._check.target.scripted else text
        body = {"message": message, "token": self._token, "session_id": session}
        if self._token:
            self._caller.http.cookies.clear()  # the token alone must say who this is
        stream = await self._caller.open("POST", path_to(self._check, "chat"), body)
        location = stream.reply.ok().headers.get("content-location", "")
        if self._owner and (thread := re.search(r"/threads/([^/]+)", location)):
            self._owner.made.add(unquote(thread[1]))
        return stream

    async def say(self, session: str, text: str, script: Script = BRIEF) -> Stream:
        stream = await (await self.begin(session, text, script)).finish()
        expect(stream.events and not stream.failed, "a turn that succeeds", stream.summary())
        return stream
