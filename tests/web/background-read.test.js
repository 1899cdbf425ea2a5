import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { App, answer, asking, server, until } from "./app.js";
import { editMessages, hold, never, pass, refuse, reply, sleep } from "./wire.js";

const ASK = "hi [probe tokens=3]";
const TURN = [ASK, answer("word", 3)];
// A reply that would be accepted, and that shows wherever it is applied.
const marked = editMessages((messages) => [
  ...messages,
  { type: "ai", id: "mark", content: "MARK" },
]);
const everShown = (frames, text) => frames.some((frame) => frame.texts.join().includes(text));

async function afterOneTurn(...historyFaults) {
  const app = await new App().mount();
  app.wire.on("history", ...historyFaults);
  await app.send(ASK);
  await until(() => app.wire.sent("history").length);
  return app;
}

async function deliver(app, read) {
  read.release();
  await until(() => app.wire.sent("history")[0].answered);
  await sleep(100);
}

describe("the background read", { concurrency: true }, () => {
  it("is applied when nothing has changed meanwhile", async () => {
    const read = hold(marked);
    const app = await afterOneTurn(read);
    await deliver(app, read);
    await app.synced();
    assert.deepEqual(app.now.texts, [...TURN, "MARK"]);
    assert.ok(app.stream.getMessagesMetadata({ id: "mark" }));
  });

  it("is voided by a new send", async () => {
    const read = hold(marked);
    const app = await afterOneTurn(read, never);
    const stream = hold();
    app.wire.on("stream", stream);
    const sending = app.send(ASK);
    await until(() => app.wire.sent("stream").length === 2);
    await deliver(app, read);
    assert.equal(app.stream.getMessagesMetadata({ id: "mark" }), undefined);
    assert.equal(app.now.syncWarning, undefined);
    stream.release();
    assert.deepEqual((await sending).texts, [...TURN, ...TURN]);
    app.unmount();
  });

  it("is voided by a switch, even one that comes back", async () => {
    const read = hold(marked);
    const app = await afterOneTurn(read, pass);
    const { threadId } = app.now;
    app.setThreadId(null);
    await until(() => app.now.threadId === null);
    app.setThreadId(threadId);
    await until(() => app.now.threadId && app.now.texts.length);
    await deliver(app, read);
    assert.deepEqual(app.now.texts, TURN);
  });

  it("is voided by an unmount, and not retried", async () => {
    const read = hold(refuse(500));
    const app = await afterOneTurn(read);
    app.unmount();
    await until(() => app.wire.sent("history")[0].signal.aborted);
    await deliver(app, read);
    await sleep(700);
    assert.deepEqual([app.wire.sent("history").length, app.finishes.length], [1, 1]);
  });

  for (const how of ["the threadId option", "switchThread"]) {
    it(`never shows the old thread's tokens after a switch by ${how}`, async () => {
      const { thread_id: other } = await server.threads.create();
      await server.runs.wait(other, "agent", { input: asking(ASK) });
      const app = await new App().mount();
      const sending = app.send("[probe tag=old tokens=400 pace=0.02]");
      await until(() => everShown(app.frames, "old-1"));

      (how === "switchThread" ? app.stream.switchThread : app.setThreadId)(other);
      await sending;
      await until(() => app.now.threadId === other && !app.now.isThreadLoading);
      assert.deepEqual(app.now.texts, TURN);
      await app.send(ASK);
      assert.deepEqual(app.errors, []);

      assert.ok(
        !everShown(
          app.frames.filter((frame) => frame.threadId === other),
          "old",
        ),
      );
      assert.deepEqual(app.now.texts, [...TURN, ...TURN]);
      assert.deepEqual(
        app.finishes.map(({ run }) => run.status),
        ["unknown", "success"],
      );
    });
  }

  const staleReplies = {
    "is empty": reply([]),
    "lacks the newest message": editMessages((messages) => messages.slice(0, -1)),
    "holds only a prefix of it": editMessages(([ask, last]) => [
      ask,
      { ...last, content: "word-0 " },
    ]),
    "holds a prefix in content blocks": editMessages(([ask, last]) => [
      ask,
      { ...last, content: [{ type: "text", text: "word-0 " }] },
    ]),
  };
  for (const [flaw, stale] of Object.entries(staleReplies)) {
    it(`replaces nothing if it ${flaw}`, async () => {
      const app = await afterOneTurn(stale);
      await app.synced();
      assert.deepEqual(app.now.texts, TURN);
      assert.match(app.now.syncWarning, /you can go on/);
    });
  }

  it("takes an answer that the server has rewritten", async () => {
    const app = await afterOneTurn(
      editMessages(([ask, last]) => [ask, { ...last, content: "no" }]),
    );
    await app.synced();
    assert.deepEqual(app.now.texts, [ASK, "no"]);
  });

  it("is retried once after 500 ms; then the text stays, and the user can go on", async () => {
    const app = await afterOneTurn(refuse(503));
    await app.synced();

    const [first, second, ...more] = app.wire.sent("history");
    assert.ok(second.at - first.at > 490);
    assert.deepEqual([more, app.now.texts, app.now.error], [[], TURN, undefined]);
    assert.match(app.now.syncWarning, /you can go on/);

    app.wire.on("history", pass);
    const next = await app.send(ASK);
    assert.deepEqual([next.texts, next.syncWarning], [[...TURN, ...TURN], undefined]);
  });

  for (const status of [401, 403, 404]) {
    it(`is not retried on ${status}`, async () => {
      const app = await afterOneTurn(refuse(status), pass);
      await app.synced();
      assert.deepEqual([app.wire.sent("history").length, app.now.texts], [1, TURN]);
      assert.match(app.now.syncWarning, /you can go on/);
    });
  }

  it("is given up after 15 s, and the retry is applied", async () => {
    const app = await afterOneTurn(never, marked);
    await app.synced();
    const [first, second] = app.wire.sent("history");
    assert.ok(first.signal.aborted);
    assert.ok(second.at - first.at > 15_000 && second.at - first.at < 25_000);
    assert.deepEqual([app.now.texts, app.now.syncWarning], [[...TURN, "MARK"], undefined]);
  });

  it("gives an error, and no endless loading, for a thread that can't be opened", async () => {
    const app = await new App().mount({ threadId: crypto.randomUUID() });
    assert.equal(app.now.error.status, 404);
  });
});
