import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { App, answer, asking, server, until } from "./app.js";
import {
  cutAfter,
  editEvents,
  hold,
  isEnd,
  pass,
  refuse,
  reply,
  sleep,
  withoutLocation,
} from "./wire.js";

const ASK = "hi [probe tokens=8 pace=0.02]";
const TURN = [ASK, answer("word", 8)];
const KEPT = [ASK, answer("word", 3)];
const ENDLESS = "[probe tokens=5000 pace=0.02]";
const reset = () => sleep(50).then(() => Promise.reject(new TypeError("terminated")));
const finishes = (app) => app.finishes.map(({ run, texts }) => [run.status, texts]);
// Confirms only once the run is over, however slow the machine.
const whenOver = async (send) => {
  await until(async () => !["pending", "running"].includes((await (await send()).json()).status));
  return send();
};
const stillRunning = reply({ status: "running" });

describe("a broken stream", { concurrency: true }, () => {
  const breaks = {
    EOF: () => withoutLocation(cutAfter(3)),
    "a reset": () => withoutLocation(cutAfter(3, reset)),
    "EOF, with the SDK's own reconnects on": () => cutAfter(3),
    "a reset, with the SDK's own reconnects on": () => cutAfter(3, reset),
  };
  for (const [name, cut] of Object.entries(breaks)) {
    it(`is rejoined after ${name}, with every token once`, async () => {
      const app = await new App().mount();
      app.wire.on("stream", cut());
      app.wire.on("run", stillRunning, pass);
      await app.send(ASK);
      await app.synced();

      const shown = app.frames.map((frame) => frame.texts[1] ?? "");
      assert.ok(
        shown.every((text, n) => TURN[1].startsWith(text) && text.startsWith(shown[n - 1] ?? "")),
      );
      assert.notEqual(app.wire.sent("rejoin")[0].headers.get("last-event-id"), "-1");
      assert.deepEqual([finishes(app), app.errors], [[["success", TURN]], []]);
    });
  }

  it("keeps the input locked and the tokens shown while the outcome is confirmed", async () => {
    const app = await new App().mount();
    const confirmation = hold(whenOver);
    app.wire.on("stream", withoutLocation(cutAfter(3)));
    app.wire.on("run", confirmation, pass);
    const sending = app.send(ASK);
    await until(() => app.wire.sent("run").length);
    await sleep(100);
    assert.deepEqual([app.now.isLoading, app.now.texts, app.finishes], [true, KEPT, []]);

    confirmation.release();
    await sending;
    await app.synced();
    assert.deepEqual([app.now.texts, finishes(app)], [TURN, [["success", TURN]]]);
  });

  async function afterRunEndedUnseen(historyFault) {
    const app = await new App().mount();
    app.wire.on("stream", withoutLocation(cutAfter(3)));
    app.wire.on("run", whenOver);
    app.wire.on("history", historyFault, refuse(503));
    assert.deepEqual((await app.send(ASK)).texts, KEPT);
    return app;
  }

  it("finishes only once a valid sync has come", async () => {
    const read = hold();
    const app = await afterRunEndedUnseen(read);
    assert.deepEqual(app.finishes, []);
    read.release();
    await app.synced();
    assert.deepEqual([app.now.texts, finishes(app)], [TURN, [["success", TURN]]]);
  });

  it("finishes with the kept snapshot if no sync comes", async () => {
    const app = await afterRunEndedUnseen(refuse(503));
    await app.synced();
    assert.deepEqual([app.now.texts, finishes(app)], [KEPT, [["success", KEPT]]]);
    assert.match(app.now.syncWarning, /you can go on/);
  });

  it("finishes with the kept snapshot, once, if a new send voids its sync", async () => {
    const read = hold();
    const app = await afterRunEndedUnseen(read);
    app.wire.on("stream", pass);
    await app.send(ASK);
    read.release();
    await app.synced();
    assert.deepEqual(finishes(app), [
      ["success", KEPT],
      ["success", [...TURN, ...TURN]],
    ]);
  });

  it("needs no `end` event from a server that has none", async () => {
    const app = await new App().mount();
    app.wire.on(
      "stream",
      editEvents((event) => (isEnd(event) ? ": nothing" : event)),
    );
    await app.send(ASK);
    await app.synced();
    assert.ok(app.wire.sent("run").length);
    assert.deepEqual([finishes(app), app.errors], [[["success", TURN]], []]);
  });

  for (const status of [404, 503]) {
    it(`keeps the tokens and reports the loss if the server only answers ${status}`, async () => {
      const app = await new App().mount();
      app.wire.on("stream", withoutLocation(cutAfter(3)));
      for (const kind of ["run", "rejoin", "history"]) app.wire.on(kind, refuse(status));
      await app.send(ASK);
      await app.synced();
      assert.deepEqual([app.now.texts, finishes(app)], [KEPT, [["unknown", KEPT]]]);
      assert.match(app.now.error.message, /connection was lost/);
    });
  }

  it("keeps the tokens of a run that fails, and reports it once", async () => {
    const app = await new App().mount();
    const turn = ["[probe fail_after=3]", answer("word", 3)];
    await app.send(turn[0]);
    await app.synced();
    assert.deepEqual([app.now.texts, finishes(app)], [turn, [["error", turn]]]);
    assert.deepEqual(app.errors, [app.now.error]);
    assert.equal(app.now.syncWarning, undefined);
    assert.equal((await app.send(ASK)).error, undefined);
  });

  it("reports a send that is refused, and has nothing to finish", async (t) => {
    t.mock.method(console, "error", () => {}); // the older SDK prints what it reports
    const app = await new App().mount();
    app.wire.on("stream", refuse(409));
    await app.send(ASK);
    assert.deepEqual([app.errors.map(({ status }) => status), app.finishes], [[409], []]);
  });
});

describe("stop", { concurrency: true }, () => {
  const statuses = async (app) =>
    (await server.runs.list(app.now.threadId)).map(({ status }) => status).toSorted();

  it("frees the input at once, keeps the text, and lets the next send in", async () => {
    const app = await new App().mount();
    const cancel = hold(() => {});
    app.wire.on("cancel", (send) => cancel().then(send));
    const sending = app.send(ENDLESS);
    await until(() => app.now.texts[1]);
    await app.stream.stop();
    await sending;
    assert.match(app.now.texts[1], /^word-0 /);

    const next = app.send(ASK, { multitaskStrategy: "reject" });
    await sleep(100);
    cancel.release();
    assert.deepEqual((await next).texts.slice(-2), TURN);
    assert.deepEqual(await statuses(app), ["interrupted", "success"]);
    assert.deepEqual(
      app.finishes.map(({ run }) => run.status),
      ["interrupted", "success"],
    );
  });

  it("cancels a run whose id had not yet come", async () => {
    const app = await new App().mount();
    const response = hold();
    app.wire.on("stream", response);
    const sending = app.stream.submit(asking(ENDLESS));
    await until(() => app.wire.sent("stream").length);
    await app.stream.stop();
    await sending;
    response.release();
    await until(async () => (await statuses(app))[0] === "interrupted");
  });
});
