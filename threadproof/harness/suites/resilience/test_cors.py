"""Which web pages may read the server's answers."""

from threadproof.harness.check import Check
from threadproof.harness.clauses import clause
from threadproof.harness.client import Reply, User
from threadproof.harness.client.user import new_id, path_of
from threadproof.harness.verdicts import NotObservable, each, expect

ALLOWED = "access-control-allow-origin"


def named_in(reply: Reply, header: str) -> set[str]:
    return {name.lower() for name in reply.headers.get_list(header, split_commas=True)}


async def answers_to(check: Check, user: User, origin: str) -> dict[str, Reply]:
    thread, headers = await user.create_thread(), {"Origin": origin}
    runs = path_of(thread, "/runs/stream")
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,content-type",
    }
    stream = await user.open("POST", runs, user.run_body(), headers=headers)
    return {
        "preflight": await check.user("browser", {}).request(
            "OPTIONS", runs, headers=headers | asking
        ),
        "stream": (await stream.finish()).reply,
        "get": await user.request("GET", path_of(thread), headers=headers),
        "search": await user.request("POST", "/threads/search", {"limit": 1}, headers=headers),
        "error": await user.request("GET", path_of(new_id()), headers=headers),
    }


@clause("resilience.cors.unlisted", "An origin that is not listed gets no CORS.")
async def test_unlisted(check: Check, alice: User) -> None:
    origins = ["https://unlisted.invalid", "null"]
    if listed := check.target.resilience.cors_origin:
        origins += [f"{listed}.unlisted.invalid", listed.replace("://", "://not-"), listed[:-1]]

    async def ask(origin: str) -> None:
        for kind, reply in (await answers_to(check, alice, origin)).items():
            allowed = reply.headers.get(ALLOWED)
            expect(allowed not in (origin, "*"), f"no CORS on the {kind}", f"{ALLOWED}: {allowed}")

    await each(origins, ask)


@clause(
    "resilience.cors.listed",
    "A listed origin gets CORS, and can read Content-Location and Location.",
)
async def test_listed(check: Check, alice: User) -> None:
    if not (origin := check.target.resilience.cors_origin):
        raise NotObservable("this needs resilience.cors_origin in the target file")
    answers = await answers_to(check, alice, origin)
    for kind, reply in answers.items():
        allowed = reply.headers.get(ALLOWED, "no such header")
        expect(allowed in (origin, "*"), f"{ALLOWED}: {origin} on the {kind}", allowed)
    sendable = named_in(answers["preflight"].ok(), "access-control-allow-headers")
    expect("authorization" in sendable, "leave to send Authorization", sorted(sendable))
    exposed = named_in(answers["stream"], "access-control-expose-headers")
    readable = "*" in exposed or exposed >= {"content-location", "location"}
    expect(readable, "Content-Location and Location to be exposed", sorted(exposed))
