import { Snapshot } from "./snapshot.js";
import type { Message, StreamEvent, ThreadState } from "./snapshot.js";
export type Server = {
    readHead: (threadId: string, signal: AbortSignal) => Promise<ThreadState[]>;
    readRun: (threadId: string, runId: string, signal: AbortSignal) => Promise<{
        status: string;
    }>;
    cancel: (threadId: string, runId: string, signal: AbortSignal) => Promise<unknown>;
    rejoin: (threadId: string, runId: string, lastEventId: string, signal: AbortSignal) => AsyncIterable<StreamEvent>;
};
export type Outcome = {
    thread_id: string;
    run_id: string;
    status: string;
};
export type Options = {
    messagesKey?: string;
    onFinish?: (state: ThreadState, outcome: Outcome) => void;
    onError?: (error: Error, outcome: Outcome) => void;
};
export type State = {
    threadId: string | null;
    data: ThreadState[] | undefined;
    error: unknown;
    isLoading: boolean;
    isStateSyncing: boolean;
    syncWarning: string | undefined;
};
export type Run = {
    threadId: string;
    connect: (signal: AbortSignal, onRunId: (id: string) => void) => AsyncIterable<StreamEvent>;
    runId?: string;
    sent?: Message[];
    signal?: AbortSignal;
};
export type Turn = {
    threadId: string;
    runId: string | undefined;
    snapshot: Snapshot;
    following: AbortController;
    request: AbortController;
    nextEvent?: Promise<unknown>;
    lastEventId?: string;
    error?: Error;
    wasLeft?: boolean;
};
export declare class BackgroundHistory {
    #private;
    constructor(server: Server, options?: Options);
    getState: () => State;
    subscribe: (listener: () => void) => () => undefined;
    get messages(): Message[];
    open(threadId: string | null): void;
    close(): void;
    mutate: () => Promise<ThreadState[] | undefined>;
    refresh(): Promise<void>;
    follow({ threadId, runId, connect, sent, signal }: Run): AsyncGenerator<StreamEvent, void>;
    stop(): void;
}
