// The measuring half of history.py: `history.js PAIRS DELAY_MS` prints, as JSON, how many
// milliseconds the input stayed locked after `end`, without BackgroundHistory and with it.

import { App } from "../tests/web/app.js";
import { sleep } from "../tests/web/wire.js";

const WARM_UP_PAIRS = 3;
const [pairs, delayMs] = process.argv.slice(2).map(Number);

async function measure(side) {
  const app = await new App().mount({ plain: side === "blocking" });
  // After the server's answer, as a network or a slow store would add to it.
  if (delayMs)
    app.wire.on("history", (send) => send().then((answer) => sleep(delayMs).then(() => answer)));
  const time = await app.timeToFreeInput("hello");
  await app.synced();
  if (app.errors.length || app.now.texts.length !== 2)
    throw new Error(`A ${side} turn went wrong.`);
  app.unmount();
  return time;
}

const times = { blocking: [], background: [] };
for (let pair = -WARM_UP_PAIRS; pair < pairs; pair++) {
  const sides = Object.keys(times);
  for (const side of pair % 2 ? sides : sides.toReversed()) {
    const time = await measure(side);
    if (pair >= 0) times[side].push(time);
  }
}
console.log(JSON.stringify(times));
