import random

from tests.broken.proxy import Answer, refusal
from tests.broken.registry import fault
from tests.broken.tricks import (
    COUNT,
    SEARCH,
    ignoring,
    rewriting,
)


@fault("search.metadata", on=SEARCH)
@fault("search.count", on=COUNT)
async def drops_falsy_conditions(call):
    call.body["metadata"] = {k: v for k, v in call.body.get("metadata", {}).items() if v}
    return await call.forward()


@fault("search.metadata", on=SEARCH)
async def keeps_three_conditions(call):
    call.body["metadata"] = dict(list(call.body["metadata"].items())[:3])
    return await call.forward()


@fault("search.nested", on=SEARCH)
async def drops_nested_conditions(call):
    conditions = call.body["metadata"].items()
    call.body["metadata"] = {k: v for k, v in conditions if not isinstance(v, dict)}
    return await call.forward()


@fault("search.ids", on=SEARCH)
async def reads_ten_ids(call):
    call.body["ids"] = call.body["ids"][:10]
    return await call.forward()


@fault("search.status", on=COUNT)
async def count_ignores_status(call):
    return await ignoring(call, "status")


@fault("search.values", on=SEARCH)
async def ignores_values(call):
    return await ignoring(call, "values")


@fault("search.sort", on=SEARCH)
async def sorts_by_the_wrong_time(call):
    if call.body.get("sort_by") == "created_at":
        call.body["sort_by"] = "updated_at"
    return await call.forward()


@fault("search.paging", on=SEARCH)
async def shuffles_ties(call):
    if call.body.get("sort_by") != "status":
        return await call.forward()
    start, size = call.body.pop("offset"), call.body["limit"]
    call.body["limit"] = 1000
    shuffled = random.Random(start).sample
    return await rewriting(call, lambda rows: shuffled(rows, len(rows))[start : start + size])


@fault("search.paging", on=SEARCH)
async def deep_pages_overlap(call):
    call.body["offset"] -= call.body["offset"] >= 100
    return await call.forward()


@fault("search.paging", on=COUNT)
async def counts_to_a_hundred(call):
    return await rewriting(call, lambda count: min(count, 100))


@fault("search.paging.extremes", on=SEARCH)
async def an_offset_overflows(call):
    return refusal(500) if call.body.get("offset", 0) >= 2**63 else await call.forward()


@fault("search.combined", on=SEARCH)
async def filters_status_after_paging(call):
    status = call.body.pop("status", None)
    return await rewriting(call, lambda rows: [r for r in rows if status in (None, r["status"])])


@fault("search.combined", on=SEARCH)
async def ids_replace_other_filters(call):
    return await ignoring(call, *(["metadata", "status"] if "ids" in call.body else []))


@fault("search.unfiltered", on=SEARCH)
async def no_filter_matches_nothing(call):
    return await call.forward() if call.body.get("metadata") else Answer(200, [])


@fault("search.fresh", on=COUNT)
async def caches_counts(call):
    return call.memory.setdefault(repr(call.body), await call.forward())


@fault("search.count.ids", on=COUNT)
async def count_ignores_ids(call):
    return await ignoring(call, "ids")


@fault("search.sort.half", on=SEARCH)
async def an_order_needs_a_key(call):
    return await (call.forward() if "sort_by" in call.body else ignoring(call, "sort_order"))
