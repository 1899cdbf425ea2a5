// A fetch that reaches the real server, records each request, and lets a test spoil the replies.

const KINDS = {
  history: /^POST .*\/history$/,
  stream: /^POST .*\/runs\/stream$/,
  rejoin: /^GET .*\/stream$/,
  cancel: /\/cancel$/,
  run: /^GET .*\/runs\/[^/]+$/,
};

export class Wire {
  requests = [];
  endedAt; // when the latest `end` event was handed to the client
  #faults = {};

  /** Each fault is `(send, request) => Response`, for one request; the last serves all the rest. */
  on(kind, ...faults) {
    this.#faults[kind] = faults;
  }

  sent(kind) {
    return this.requests.filter((request) => request.kind === kind);
  }

  fetch = async (url, init) => {
    const line = `${init.method ?? "GET"} ${new URL(url).pathname}`;
    const request = {
      kind: Object.keys(KINDS).find((kind) => KINDS[kind].test(line)),
      body: init.body && JSON.parse(init.body),
      headers: new Headers(init.headers),
      signal: init.signal,
      at: performance.now(),
    };
    this.requests.push(request);
    const faults = this.#faults[request.kind] ?? [pass];
    const fault = faults.length > 1 ? faults.shift() : faults[0];
    // The worst case throughout: a fetch that ignores abort.
    const response = await fault(() => fetch(url, { ...init, signal: undefined }), request);
    request.answered = true;
    if (!response.headers.get("content-type")?.includes("event-stream")) return response;
    return mapEvents(response, (event) => {
      if (isEnd(event)) this.endedAt = performance.now();
      return event;
    });
  };
}

export const isEnd = (event) => /^event: ?end$/m.test(event);
export const isToken = (event) => /^event: ?messages$/m.test(event);
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const pass = (send) => send();
export const refuse = (status) => () => Response.json({ detail: "refused" }, { status });
export const reply = (body) => () => Response.json(body);
export const never = () => new Promise(() => {});
export const delay = (ms) => (send) => Promise.all([send(), sleep(ms)]).then(([answer]) => answer);

/** Asks the server at once, and keeps the answer back until `release()`. */
export function hold(fault = pass) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const held = async (send) => (await Promise.all([fault(send), released]))[0];
  return Object.assign(held, { release });
}

/** Changes the messages in the server's own history reply. */
export const editMessages = (edit) => async (send) => {
  const states = await (await send()).json();
  states[0].values.messages = edit(states[0].values.messages);
  return Response.json(states);
};

/** `change(event)` gives the text to send in each event's place, or nothing for an EOF. */
export const editEvents = (change) => async (send) => mapEvents(await send(), change);

/** Lets some tokens through, then awaits `cut()`. By default that is a plain EOF. */
export function cutAfter(tokens, cut = () => {}) {
  let seen = 0;
  return editEvents((event) => (isToken(event) && seen++ === tokens ? cut() : event));
}

export async function neverClosed(send) {
  const response = await send();
  return new Response(
    response.body.pipeThrough(new TransformStream(), { preventClose: true }),
    response,
  );
}

/** Without `Location` the SDK leaves a broken stream alone, so only BackgroundHistory can mend it. */
export const withoutLocation = (fault) => async (send) => {
  const response = await fault(send);
  const headers = new Headers(response.headers);
  headers.delete("location");
  return new Response(response.body, { headers });
};

function mapEvents(response, change) {
  async function* changedEvents() {
    let unfinished = "";
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
      const events = (unfinished + text).split("\n\n");
      unfinished = events.pop();
      for (const event of events) {
        const changed = await change(event);
        if (changed === undefined) return;
        yield new TextEncoder().encode(`${changed}\n\n`);
      }
    }
  }
  return new Response(ReadableStream.from(changedEvents()), response);
}
