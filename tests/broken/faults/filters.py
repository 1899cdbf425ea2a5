import json

from tests.broken.proxy import Answer
from tests.broken.registry import fault
from tests.broken.tricks import COUNT, CREATE, GET, PATCH, SEARCH, ignoring, rewriting

BOTH = (SEARCH, COUNT)
MARKERS = ("system", "task_analysis_seat", "thread_type")


async def refiltering(call, keep, **changes):
    """Ask with these changes, then choose and page here. `keep` takes a thread's metadata."""
    asked = call.body
    found = await call.ask(
        "POST", "/threads/search", asked | changes | {"limit": 1000, "offset": 0}
    )
    kept = [thread for thread in found.body if keep(thread["metadata"])]
    start = asked.get("offset", 0)
    return Answer(200, len(kept) if call.route == COUNT else kept[start:][: asked["limit"]])


async def comparing(call, equal):
    """Match each condition by `equal(metadata, key, value)`."""
    wanted = dict(call.body.get("metadata", {}))
    mark = {key: wanted.pop(key) for key in ("threadproof",) if key in wanted}

    def keep(metadata):
        return all(equal(metadata, key, value) for key, value in wanted.items())

    return await refiltering(call, keep, metadata=mark)


async def comparing_as(call, form):
    return await comparing(
        call, lambda metadata, key, value: form(metadata.get(key)) == form(value)
    )


async def hiding(call, is_hidden):
    if call.body.get("include_system"):
        return await call.forward()
    return await refiltering(call, lambda metadata: not is_hidden(metadata), include_system=True)


def hidden(metadata, strip=str.strip, truthy=bool):
    return (
        truthy(metadata.get("system"))
        or strip(metadata.get("task_analysis_seat") or "")
        or metadata.get("thread_type") in ("system", "scheduler")
    )


@fault("filters.null", on=COUNT)
async def drops_null_conditions(call):
    conditions = call.body.get("metadata", {}).items()
    call.body["metadata"] = {key: value for key, value in conditions if value is not None}
    return await call.forward()


@fault("filters.null", on=BOTH)
async def null_needs_the_key(call):
    return await comparing(call, lambda metadata, key, value: metadata.get(key, ...) == value)


@fault("filters.types", on=BOTH)
async def true_is_not_one(call):
    return await comparing_as(call, lambda value: (isinstance(value, bool), value))


@fault("filters.types", "filters.nested", on=BOTH)
async def compares_as_json_text(call):
    return await comparing_as(call, json.dumps)


@fault("filters.numbers", on=BOTH)
async def rounds_beyond_64_bits(call):
    return await comparing_as(call, lambda v: float(v) if type(v) is int and v >= 2**64 else v)


@fault("filters.strings", on=COUNT)
async def pads_with_spaces(call):
    return await comparing_as(call, lambda value: value and value.rstrip(" "))


@fault("filters.strings", on=BOTH)
async def compares_a_prefix_of_long_strings(call):
    return await comparing_as(call, lambda value: value and value[:1024])


@fault("filters.nested", on=BOTH)
async def lists_match_by_containment(call):
    def equal(metadata, key, value):
        stored = metadata.get(key)
        if isinstance(stored, list) and isinstance(value, list):
            return all(item in stored for item in value)
        return stored == value

    return await comparing(call, equal)


@fault("filters.keys", on=BOTH)
async def reads_dots_as_a_path(call):
    def equal(found, key, value):
        for step in key.split("."):
            found = found.get(step) if isinstance(found, dict) else None
        return found == value

    return await comparing(call, equal)


@fault("filters.ids", on=BOTH)
async def ids_match_in_any_case(call):
    if ids := call.body.get("ids"):
        ids += [id.lower() for id in ids]
    return await call.forward()


@fault("filters.ids", on=GET)
async def get_trims_the_id(call):
    call.path = call.path.removesuffix("%20")
    return await call.forward()


@fault("filters.many-conditions", on=BOTH)
async def keeps_sixteen_conditions(call):
    call.body["metadata"] = dict(list(call.body["metadata"].items())[:16])
    return await call.forward()


@fault("filters.after-patch", on=(CREATE, PATCH, *BOTH))
async def old_values_go_on_matching(call):
    if call.route in BOTH:
        return await comparing(
            call,
            lambda metadata, key, value: (
                value == metadata.get(key) or [key, value] in call.memory["old"]
            ),
        )
    call.memory.setdefault("old", []).extend(map(list, call.body["metadata"].items()))
    return await call.forward()


@fault("filters.order", on=SEARCH)
async def orders_by_creation(call):
    call.body.setdefault("sort_by", "created_at")
    return await call.forward()


@fault("filters.order", on=SEARCH)
async def breaks_ties_the_wrong_way(call):
    def tied_and_ascending(threads):
        if "sort_by" in call.body or "sort_order" in call.body:
            return threads
        tied = [thread | {"updated_at": "2030-01-01T00:00:00.000001+00:00"} for thread in threads]
        return sorted(tied, key=lambda thread: thread["thread_id"])

    return await rewriting(call, tied_and_ascending)


async def matching_titles(call, matches):
    part = call.body.pop("title", None)
    if part is None:
        return await call.forward()
    return await refiltering(call, lambda metadata: matches(part, str(metadata.get("title") or "")))


@fault("filters.title", on=BOTH)
async def folds_ascii_only(call):
    return await matching_titles(
        call, lambda part, title: part.encode().lower() in title.encode().lower()
    )


@fault("filters.title", on=COUNT)
async def trims_the_title(call):
    return await matching_titles(call, lambda part, title: part.strip().lower() in title.lower())


@fault("filters.combined", on=COUNT)
async def drops_the_title_beside_a_status(call):
    return await (ignoring(call, "title") if "status" in call.body else call.forward())


@fault("filters.combined", on=SEARCH)
async def drops_the_ids_on_later_pages(call):
    return await (ignoring(call, "ids") if call.body.get("offset") else call.forward())


@fault("filters.system.which", on=BOTH)
async def misses_one_whitespace_character(call):
    def strip(text):
        return "\x1f" in text or text.strip()

    return await hiding(call, lambda metadata: hidden(metadata, strip=strip))


@fault("filters.system.which", on=COUNT)
async def only_true_is_truthy(call):
    return await hiding(call, lambda metadata: hidden(metadata, truthy=lambda value: value is True))


@fault("filters.system.every-query", on=SEARCH)
async def hides_after_paging(call):
    if call.body.get("include_system"):
        return await call.forward()
    call.body["include_system"] = True
    return await rewriting(call, lambda found: [t for t in found if not hidden(t["metadata"])])


@fault("filters.system.every-query", on=BOTH)
async def shows_system_threads_by_id(call):
    call.body.setdefault("include_system", "ids" in call.body)
    return await call.forward()


@fault("filters.system.patch", on=PATCH)
async def a_patch_reveals_unless_it_hides(call):
    if call.body["metadata"].keys().isdisjoint(MARKERS):
        call.body["metadata"] |= dict.fromkeys(MARKERS)
    return await call.forward()
