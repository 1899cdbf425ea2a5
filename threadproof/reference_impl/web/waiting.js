// Waits that end on time and on abort, whether or not the thing waited for obeys its signal.

const REQUEST_TIMEOUT_MS = 15_000;

/**
 * @template T
 * @param {Promise<T>} promise
 * @param {AbortSignal} signal
 * @returns {Promise<T>}
 */
export function unlessAborted(promise, signal) {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/**
 * @template T
 * @param {(signal: AbortSignal) => Promise<T>} request
 * @param {AbortSignal} [signal]
 */
export async function withDeadline(request, signal) {
  signal?.throwIfAborted();
  const limit = new AbortController();
  const abort = () => limit.abort(signal?.reason);
  const timeOut = () => limit.abort(new DOMException("The server did not answer.", "TimeoutError"));
  const timer = setTimeout(timeOut, REQUEST_TIMEOUT_MS);
  signal?.addEventListener("abort", abort);
  try {
    return await unlessAborted(request(limit.signal), limit.signal);
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
  }
}

/**
 * @param {number} ms
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export function sleep(ms, signal) {
  return unlessAborted(new Promise((resolve) => setTimeout(resolve, ms)), signal);
}

/**
 * Whether asking again would only get the same refusal.
 * @param {any} error
 */
export function isFinal(error) {
  return [401, 403, 404].includes(error?.status);
}
