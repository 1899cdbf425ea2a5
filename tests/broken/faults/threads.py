from tests.broken.registry import fault


@fault("threads.create.record", on="POST /threads")
async def drops_metadata(call):
    call.body.pop("metadata", None)
    return await call.forward()
