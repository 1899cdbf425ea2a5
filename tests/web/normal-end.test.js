import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { App, answer, asking, server, textsOf, until } from "./app.js";
import { cutAfter, delay, hold, never, neverClosed } from "./wire.js";

const ASK = "hi [probe tokens=3]";
const TURN = [ASK, answer("word", 3)];

it("frees the input within 50 ms of `end`, where the plain hook waits out a 1 s read", async (t) => {
  const [background, plain] = [await new App().mount(), await new App().mount({ plain: true })];
  for (const app of [background, plain]) app.wire.on("history", delay(1000));
  // A busy machine can only add time, so the best of several is the module's own cost.
  const times = [];
  while (times.length < (Math.min(...times) < 50 ? 5 : 30)) {
    times.push(await background.timeToFreeInput(ASK));
  }
  const blocked = await plain.timeToFreeInput(ASK);

  t.diagnostic(
    `input free after ${times.map(Math.round).join(", ")} ms; plain ${Math.round(blocked)} ms`,
  );
  assert.ok(Math.min(...times) < 50, `${times}`);
  assert.ok(blocked > 990, `${blocked}`);
});

describe("after an explicit end", { concurrency: true }, () => {
  it("commits the snapshot and finishes at once, then reads one entry in the background", async () => {
    const app = await new App().mount();
    await app.send(ASK);
    await app.synced();
    const head = () => app.stream.getMessagesMetadata(app.now.messages.at(-1)).firstSeenState;
    const staleId = head().checkpoint.checkpoint_id;
    const read = hold();
    app.wire.on("history", read);

    const free = await app.send(ASK);

    assert.deepEqual(free.texts, [...TURN, ...TURN]);
    assert.deepEqual([free.isStateSyncing, free.isThreadLoading], [true, false]);
    assert.equal(head().checkpoint.checkpoint_id, null);
    assert.deepEqual(app.finishes[1].texts, free.texts);
    assert.equal(app.finishes[1].run.status, "success");

    read.release();
    await app.synced();
    assert.ok(staleId && head().checkpoint.checkpoint_id > staleId);
    assert.deepEqual(
      app.wire.sent("history").map(({ body }) => body),
      [{ limit: 1 }, { limit: 1 }],
    );
    assert.deepEqual([app.finishes.length, app.wire.sent("run").length], [2, 0]);
  });

  it("does not wait for the connection to close", async () => {
    const app = await new App().mount();
    app.wire.on("stream", neverClosed);
    assert.deepEqual((await app.send(ASK)).texts, TURN);
  });

  it("keeps a new thread's first stream when the thread takes its id", async () => {
    const app = await new App().mount();
    const optimisticValues = asking("hi [probe tokens=5 pace=0.02]");
    await app.send(textsOf(optimisticValues)[0], { optimisticValues });
    await app.synced();

    const lengths = app.frames.map((frame) => frame.texts.join("").length);
    assert.deepEqual(
      lengths,
      lengths.toSorted((a, b) => a - b),
    );
    assert.equal(app.now.texts[1], answer("word", 5));
    assert.ok(app.now.threadId);
    assert.ok(app.frames.every((frame) => !frame.isThreadLoading));
  });

  it("sends no checkpoint, so the next turn follows a head that moved elsewhere", async () => {
    // With this option the SDK may otherwise send the checkpoint that it last read.
    const app = await new App().mount({ fetchStateHistory: { limit: 1 } });
    await app.send(ASK);
    await app.synced();
    await server.runs.wait(app.now.threadId, "agent", { input: asking(ASK) });

    await app.send(ASK);

    assert.equal(app.wire.sent("stream")[1].body.checkpoint, undefined);
    const { values } = await server.threads.getState(app.now.threadId);
    assert.deepEqual(textsOf(values), [...TURN, ...TURN, ...TURN]);
  });

  it("still forks from a checkpoint that the caller names", async () => {
    const app = await new App().mount();
    await app.send(ASK);
    const { checkpoint } = await server.threads.getState(app.now.threadId);
    await app.send("dropped [probe tokens=1]");
    assert.deepEqual((await app.send(ASK, { checkpoint })).texts, [...TURN, ...TURN]);
  });

  it("shows an interrupt before history has come, and drops it on resume", async () => {
    const app = await new App().mount();
    app.wire.on("history", never);
    assert.deepEqual((await app.send("[probe interrupt=1 tokens=1]")).interrupt.value, {
      question: "word",
    });
    const resumed = await app.send(null, { command: { resume: "yes" } });
    assert.deepEqual([resumed.interrupt, resumed.values.resumed_with], [undefined, "yes"]);
    app.unmount();
  });

  it("runs queued sends in turn, and finishes each once", async () => {
    const app = await new App().mount({ threadId: (await server.threads.create()).thread_id });
    await Promise.all([app.send(ASK), app.send(ASK)]);
    await app.synced();
    assert.deepEqual(
      app.finishes.map(({ texts }) => texts),
      [TURN, [...TURN, ...TURN]],
    );
    assert.deepEqual(app.now.texts, [...TURN, ...TURN]);
  });

  it("finishes a joined run as it does its own", async () => {
    const { thread_id: threadId } = await server.threads.create();
    const app = await new App().mount({ threadId });
    const { run_id } = await server.runs.create(threadId, "agent", {
      input: asking(ASK),
      streamMode: ["values", "messages-tuple"],
      streamResumable: true,
    });
    app.wire.on("history", never);
    await app.stream.joinStream(run_id);
    await until(() => !app.now.isLoading);
    assert.deepEqual(app.now.texts, TURN);
    assert.deepEqual(
      app.finishes.map(({ run }) => run.run_id),
      [run_id],
    );
    app.unmount();
  });
});

it("leaves a run for `reconnectOnMount` to rejoin after an unmount", async () => {
  globalThis.window = {}; // the SDK remembers runs only in a browser
  const stored = new Map();
  const reconnectOnMount = () => ({
    getItem: (key) => stored.get(key) ?? null,
    setItem: (key, value) => stored.set(key, value),
    removeItem: (key) => stored.delete(key),
  });
  const first = await new App().mount({ reconnectOnMount });
  first.wire.on("stream", cutAfter(1, never));
  const sending = first.stream.submit(asking(ASK));
  await until(() => first.now.texts[1]);
  first.unmount();
  await sending;

  const second = await new App().mount({ reconnectOnMount, threadId: first.now.threadId });
  await until(() => second.finishes.length);
  await second.synced();
  assert.deepEqual([second.now.texts, second.finishes.length, stored.size], [TURN, 1, 0]);
});
